"""What the source looked like when a pass began, on disk so that memory stays small."""

import contextlib
import hashlib
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from zinstall.model.errors import Failure
from zinstall.model.transfer import Volume
from zinstall.system.host import Host
from zinstall.transfer.listing import ITSELF
from zinstall.transfer.record import ASTRAY, UNCHECKED, Record, Stamp

# Timestamps are coarse: a file changed this close to the scan can change again unseen.
_RACY_NS = 2 * 10**9
_STEP_NS = 10**8
_RECORDS = (
    "records (folder, part, alone, names, folders, stamps, marks, PRIMARY KEY (folder, part))"
)
_COPIES = "copies (folder PRIMARY KEY, since, inode, ctime) WITHOUT ROWID"
_COARSE_CLOCK = 5
_ASTRAY_IF_UNCHECKED = bytes(mark | ASTRAY if mark & UNCHECKED else mark for mark in range(256))

Row = tuple[bytes, int, bool, bytes, bytes, bytes, bytes]
"""A folder, a part, whether it replaces the folder's other parts, and a `Record`."""


class Copy(NamedTuple):
    """A folder of the target as the last pass that wrote to it left it."""

    since: int
    """When that pass began."""
    stamp: Stamp | None
    """None while it is unsettled: that pass has not ended."""


class PassState(NamedTuple):
    """How the last pass went, and so how far its inventory can be trusted."""

    boot: str = ""
    boot_time: int = 0
    """By the wall clock, so that it moves when that clock is set."""
    holder: str | None = None
    """Names one unbroken time in which nothing but the passes could write to the target."""
    ended: int | None = None
    """When it last wrote to the target. None if it was cut short."""
    stopped: int | None = None
    """The same for one that was cut short, if it had the time to say so."""
    clean: bool = False
    compared: str | None = None
    """What has been verified of each entry that is not marked: metadata or content."""

    @classmethod
    def now(cls, holder: str | None = None) -> "PassState":
        boot = Host().boot_id
        return cls(boot, time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME), holder)

    def has_clock_of(self, other: "PassState") -> bool:
        return self.boot == other.boot and abs(self.boot_time - other.boot_time) < _STEP_NS

    def is_held_since(self, other: "PassState") -> bool:
        return self.holder is not None and self.holder == other.holder and self.has_clock_of(other)


def racy_from() -> int:
    return time.time_ns() - _RACY_NS


def file_time() -> int:
    """By the clock that gives files their ctime, which lags by up to a tick."""
    return time.clock_gettime_ns(_COARSE_CLOCK)


def inventory_path(folder: Path, volume: Volume) -> Path:
    key = hashlib.sha256(os.fsencode(volume.name)).hexdigest()[:16]
    return folder / f"{key}.sqlite"


def connect(uri: str) -> sqlite3.Connection:
    database = sqlite3.connect(uri, uri=True)
    database.execute("PRAGMA temp_store = MEMORY")  # a large sort would write names to /var/tmp
    return database


def _connect(path: Path, query: str) -> sqlite3.Connection:
    return connect(f"{path.absolute().as_uri()}?{query}")


def read_standing(path: Path, source_only: bool = False) -> PassState | None:
    """None for one that is missing, damaged or of another format. Knowing nothing is safe.

    With `source_only`, it need not know the target's folders, which those of 0.1.0 do not.
    """
    # Opened for writing, which undoes an update that a crash cut short.
    with contextlib.suppress(sqlite3.Error), contextlib.closing(_connect(path, "mode=rw")) as last:
        if last.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
            if not source_only:
                last.execute("SELECT since FROM copies LIMIT 0")
            row = last.execute(f"SELECT {', '.join(PassState._fields)} FROM standing").fetchone()
            return PassState(*row) if row else None
    return None


def pass_has_ended(folder: Path, volume: Volume, source_only: bool = False) -> bool:
    pass_state = read_standing(inventory_path(folder, volume), source_only)
    return pass_state is not None and pass_state.ended is not None


def is_proven(folder: Path, volume: Volume) -> bool:
    """Whether the next verification has to compare only what changes from now on."""
    last = read_standing(inventory_path(folder, volume))
    return bool(last and last.ended and last.compared and PassState.now().has_clock_of(last))


def mark_pass_ended(path: Path, clean: bool = False) -> None:
    with opened(path) as database:
        database.execute("UPDATE standing SET ended = ?, clean = ?", (time.time_ns(), clean))


def mark_pass_stopped(path: Path) -> None:
    with contextlib.suppress(Failure), opened(path) as database:
        database.execute("UPDATE standing SET stopped = ? WHERE ended IS NULL", (time.time_ns(),))


def mark_astray(path: Path, folders: list[bytes]) -> bool:
    """Whether they hold any file that was sent and has not been verified since."""
    has_files = False
    with opened(path) as database:
        for folder in folders:
            query = "SELECT part, marks FROM records WHERE folder = ?"
            for part, marks in database.execute(query, (folder,)).fetchall():
                astray = marks.translate(_ASTRAY_IF_UNCHECKED)
                has_files |= any(mark & ASTRAY for mark in astray[0 if part else 1 :])
                database.execute(
                    "UPDATE records SET marks = ? WHERE folder = ? AND part = ?",
                    (astray, folder, part),
                )
    return has_files


def record_copies(path: Path, stamp: Callable[[bytes], Stamp]) -> None:
    with opened(path) as database:
        database.execute("CREATE TEMP TABLE due AS SELECT folder FROM copies WHERE inode IS NULL")
        database.executemany(
            "UPDATE copies SET inode = ?, ctime = ? WHERE folder = ?",
            ((*stamp(folder), folder) for (folder,) in database.execute("SELECT * FROM due")),
        )


class Inventory(contextlib.AbstractContextManager["Inventory"]):
    """Reads one that nothing writes to meanwhile. Without a path, it knows nothing."""

    def __init__(self, path: Path | None) -> None:
        self._database = _connect(path, "immutable=1") if path else None

    def records(self, folder: bytes, part: int, is_split: bool) -> dict[int, Record]:
        """Those that may hold this part's names, since a folder can grow into parts and back."""
        if self._database is None:
            return {}
        query = "SELECT part, names, folders, stamps, marks FROM records WHERE folder = ?"
        rows = (
            self._database.execute(f"{query} AND part IN (0, ?)", (folder, part))
            if is_split
            else self._database.execute(query, (folder,))
        )
        found = {row[0]: record for row in rows if (record := Record(*row[1:])).is_whole}
        return {part: found[part]} if is_split and part in found else found

    def stamp(self, folder: bytes, name: bytes) -> Stamp | None:
        records = self.records(folder, 0, is_split=name == ITSELF).values()
        return next(filter(None, (record.stamp(name) for record in records)), None)

    def copy_of(self, folder: bytes) -> Copy | None:
        query = "SELECT since, inode, ctime FROM copies WHERE folder = ?"
        for since, inode, ctime in self._rows(query, folder):
            return Copy(since, None if inode is None else (inode, ctime))
        return None

    def marked_folders(self) -> Iterator[bytes]:
        rows = self._rows("SELECT folder FROM records WHERE marks != zeroblob(length(marks))")
        return (folder for (folder,) in rows)

    def entry_count(self) -> int:
        return sum(count or 0 for (count,) in self._rows("SELECT sum(length(marks)) FROM records"))

    def unsettled(self) -> Iterator[bytes]:
        rows = self._rows("SELECT folder FROM copies WHERE inode IS NULL ORDER BY folder")
        return (folder for (folder,) in rows)

    def unsettled_since(self) -> int:
        rows = self._rows("SELECT min(since) FROM copies WHERE inode IS NULL")
        return max((since or 0 for (since,) in rows), default=0)

    def _rows(self, query: str, *values: object) -> Iterable[Any]:
        return self._database.execute(query, values) if self._database else ()

    def __exit__(self, *_: object) -> None:
        if self._database:
            self._database.close()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(_connect(path, "mode=rwc")) as database, database:
            yield database
    except sqlite3.Error as error:
        raise Failure(f"The list of files cannot be written to {path.parent}: {error}.") from None


def draft_path(path: Path) -> Path:
    return path.with_suffix(".new")


@contextlib.contextmanager
def new_draft(path: Path) -> Iterator[sqlite3.Connection]:
    """For the records that differ from the inventory at `path`, and a pass's other notes."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft_path(path).unlink(missing_ok=True)
    with opened(draft_path(path)) as draft:
        draft.executescript(f"""
            PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            CREATE TABLE {_RECORDS};
            CREATE TABLE gone (folder);
            CREATE TABLE touched (folder, since);
        """)
        yield draft


def add_records(draft: sqlite3.Connection, rows: Iterable[Row]) -> None:
    draft.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def forget_folders(draft: sqlite3.Connection, folders: Iterable[bytes]) -> None:
    """With all that lay in them, which must not vouch for a copy if they come back."""
    draft.executemany("INSERT INTO gone VALUES (?)", zip(folders))


def unsettle_folders(draft: sqlite3.Connection, folders: Iterable[bytes], since: int) -> None:
    """Those that the pass is going to write to."""
    draft.executemany("INSERT INTO touched VALUES (?, ?)", ((each, since) for each in folders))


def adopt_draft(path: Path, pass_state: PassState) -> None:
    """All of its records or none, however this is cut short."""
    with opened(path) as database:
        database.execute("ATTACH ? AS draft", (os.fsencode(draft_path(path)),))
        database.execute("BEGIN")
        database.execute(f"CREATE TABLE IF NOT EXISTS main.{_RECORDS}")
        database.execute(f"CREATE TABLE IF NOT EXISTS {_COPIES}")
        database.execute(f"CREATE TABLE IF NOT EXISTS standing ({', '.join(PassState._fields)})")
        database.execute(
            "DELETE FROM main.records WHERE part > 0 AND folder IN "
            "(SELECT folder FROM draft.records WHERE alone)"
        )
        # "0" is the byte after "/".
        for table in ("main.records", "copies"):
            gone = database.execute("SELECT folder FROM draft.gone")
            database.executemany(
                f"DELETE FROM {table} WHERE folder = ? OR (folder > ? AND folder < ?)",
                ((folder, folder + b"/", folder + b"0") for (folder,) in gone),
            )
        database.execute("INSERT OR REPLACE INTO copies SELECT *, NULL, NULL FROM draft.touched")
        database.execute("INSERT OR REPLACE INTO main.records SELECT * FROM draft.records")
        database.execute("DELETE FROM standing")
        database.execute("INSERT INTO standing VALUES (?, ?, ?, ?, ?, ?, ?)", pass_state)
