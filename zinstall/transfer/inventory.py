"""What the source looked like when a pass began, on disk so that memory stays small."""

import contextlib
import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zinstall.model.errors import Failure
from zinstall.model.transfer import Volume
from zinstall.system.processes import FileKey, file_key
from zinstall.transfer.entry import Entry

_BATCH = 5000
_INT64 = 2**63 - 1
# Timestamps are coarse: a file changed this close to the scan can change again unseen.
_RACY_NS = 2 * 10**9


class Seen(NamedTuple):
    inode: int
    ctime: int
    mapped: bool
    racy: bool

    def matches(self, entry: Entry) -> bool:
        return (self.inode, self.ctime) == (
            entry.inode & _INT64,
            entry.ctime & _INT64,
        ) and not self.mapped


def inventory_path(folder: Path, volume: Volume) -> Path:
    key = hashlib.sha256(os.fsencode(volume.name)).hexdigest()[:16]
    return folder / f"{key}.sqlite"


class Inventory(contextlib.AbstractContextManager["Inventory"]):
    """The last inventory. One that is missing or damaged knows nothing, which is always safe."""

    def __init__(self, path: Path) -> None:
        self._database: sqlite3.Connection | None = None
        self.pass_ended: int | None = None
        """When its pass last wrote to the target. None if that pass was cut short."""
        with contextlib.suppress(sqlite3.Error):
            self._database = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
            self.pass_ended = self._database.execute("SELECT ended FROM pass").fetchone()[0]

    def lookup(self, relative: bytes) -> Seen | None:
        if self._database is None:
            return None
        try:
            query = "SELECT inode, ctime, mapped, racy FROM entries WHERE path = ?"
            row = self._database.execute(query, (relative,)).fetchone()
        except sqlite3.Error:
            return None
        return Seen(*row) if row else None

    def __exit__(self, *_: object) -> None:
        if self._database:
            self._database.close()


class InventoryWriter:
    def __init__(self, database: sqlite3.Connection, mapped: set[FileKey]) -> None:
        self._database, self._mapped = database, mapped
        self._racy_from = time.time_ns() - _RACY_NS
        self._rows: list[tuple[bytes, int, int, bool, bool]] = []

    def add(self, relative: bytes, entry: Entry) -> None:
        mapped = (
            file_key(entry.device & 0xFFFFFFFF, entry.device >> 32, entry.inode) in self._mapped
        )
        racy = entry.ctime >= self._racy_from
        self._rows.append((relative, entry.inode & _INT64, entry.ctime & _INT64, mapped, racy))
        if len(self._rows) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        self._database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", self._rows)
        self._rows.clear()


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA journal_mode = OFF")
            yield database
    except sqlite3.Error as error:
        raise Failure(f"The list of files cannot be written to {path.parent}: {error}.") from None


@contextlib.contextmanager
def new_inventory(path: Path, mapped: set[FileKey]) -> Iterator[InventoryWriter]:
    """Replaces the inventory at `path` only if the block ends well."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with _opened(draft) as database:
        database.execute("CREATE TABLE pass AS SELECT NULL AS ended")
        database.execute(
            "CREATE TABLE entries (path PRIMARY KEY, inode, ctime, mapped, racy) WITHOUT ROWID"
        )
        writer = InventoryWriter(database, mapped)
        yield writer
        writer.flush()
    draft.replace(path)


def mark_pass_ended(path: Path) -> None:
    with _opened(path) as database:
        database.execute("UPDATE pass SET ended = ?", (time.time_ns(),))


def pass_has_ended(folder: Path, volume: Volume) -> bool:
    with Inventory(inventory_path(folder, volume)) as inventory:
        return inventory.pass_ended is not None
