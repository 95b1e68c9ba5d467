"""The state folder: the journal, and where the log and the locks are."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from zinstall.engine.formats import FORMATS, NewerVersion, Record, decode, encode
from zinstall.model.errors import Damaged, Refused, Unreadable
from zinstall.model.journal import Journal, NodeJournal
from zinstall.model.nameless import without_found_names
from zinstall.model.paths import BACKUP_FOLDER, RECOVERY_FOLDER, RUNTIME_FOLDER, STATE_FOLDER
from zinstall.system.confined import remove_tree
from zinstall.system.files import read_plain, write_atomically
from zinstall.system.host import Host
from zinstall.system.jsonfile import MAX_JSON_BYTES
from zinstall.system.lock import is_locked

J = TypeVar("J", bound=NodeJournal)
_INVENTORIES = "inventories"


def read_as(kind: type[Record], path: Path, shown_as: str = "") -> Record | None:
    """None only if there is no such file."""
    subject = f"The {FORMATS[kind].noun} {shown_as or path}"
    try:
        return decode(kind, os.fsdecode(read_plain(path, MAX_JSON_BYTES)))
    except FileNotFoundError:
        if not path.is_symlink():
            return None
        cause = "it is a link that leads nowhere"
    except PermissionError:
        raise Refused(f"{subject} cannot be read by this user. Run zinstall with sudo.") from None
    except NewerVersion:
        raise Unreadable(f"{subject} was written by a newer zinstall. Use that version.") from None
    except OSError as error:
        cause = str(error.strerror)
    except ValueError as error:
        cause = str(error)
    raise Damaged(f"{subject} is damaged: {cause}. {FORMATS[kind].remedy}".rstrip())


@dataclass(frozen=True)
class State:
    host: Host

    @property
    def folder(self) -> Path:
        return self.aside if self.aside.exists() else self.host.path(STATE_FOLDER)

    @property
    def aside(self) -> Path:
        """In memory. It stands in for the state folder while that has to be read-only."""
        return self.runtime / "state"

    @property
    def runtime(self) -> Path:
        return self.host.path(RUNTIME_FOLDER)

    @property
    def journal_path(self) -> Path:
        return self.folder / "journal.json"

    @property
    def events_path(self) -> Path:
        return (self.runtime if self.keeps_names_in_memory else self.folder) / "events.jsonl"

    @property
    def names_in_memory_mark(self) -> Path:
        return self.folder / "names-in-memory"

    @property
    def keeps_names_in_memory(self) -> bool:
        return os.path.lexists(self.names_in_memory_mark)

    def keep_names_in_memory(self) -> None:
        """From now on the log and the whole journal are in /run. The disk gets no found name."""
        if not self.keeps_names_in_memory:
            (self.runtime / self.journal_path.name).unlink(missing_ok=True)
            write_atomically(self.names_in_memory_mark, b"")

    @property
    def inventories(self) -> Path:
        in_memory = self.runtime / _INVENTORIES
        return in_memory if in_memory.exists() else self.folder / _INVENTORIES

    def keep_inventories_in_memory(self) -> None:
        remove_tree(self.folder / _INVENTORIES)
        (self.runtime / _INVENTORIES).mkdir(0o700, parents=True, exist_ok=True)

    @property
    def worker_lock(self) -> Path:
        return self.runtime / "worker.lock"

    @property
    def worker_pid(self) -> Path:
        return self.runtime / "worker.pid"

    @property
    def worker_running(self) -> bool:
        return is_locked(self.worker_lock)

    @property
    def any_worker_running(self) -> bool:
        """A backup has a lock of its own, and shares everything else under /run."""
        return any(map(is_locked, self.runtime.glob("*worker.lock")))

    @property
    def worker_options(self) -> tuple[str, ...]:
        return ()

    def create(self) -> None:
        for folder in (self.folder, self.runtime):
            folder.mkdir(0o700, parents=True, exist_ok=True)

    def load(self) -> Journal | None:
        stored = read_as(Journal, self.journal_path)
        if stored and self.keeps_names_in_memory:
            with contextlib.suppress(Damaged):
                whole = read_as(Journal, self.runtime / self.journal_path.name)
                if whole and whole.public() == stored.public():
                    return whole
        return stored

    def save(self, journal: NodeJournal) -> None:
        self.create()
        if isinstance(journal, Journal) and self.keeps_names_in_memory:
            write_atomically(self.runtime / self.journal_path.name, encode(journal))
            journal = without_found_names(journal, self._typed_exclusions(journal))
        write_atomically(self.journal_path, encode(journal))

    def _typed_exclusions(self, journal: Journal) -> tuple[str, ...]:
        """Those that the run began with."""
        with contextlib.suppress(Unreadable):
            stored = read_as(Journal, self.journal_path)
            journal = stored if stored and stored.run_id == journal.run_id else journal
        return journal.private.selection.exclude if journal.private else ()

    def begin(self, journal: NodeJournal) -> None:
        """Start a new run, keeping the last one's journal and log for reference."""
        remove_tree(self.inventories)
        for leftover in (path for path in self.folder.glob("*") if path.is_dir()):
            if leftover not in map(self.host.path, (RECOVERY_FOLDER, BACKUP_FOLDER)):
                remove_tree(leftover)
        # Linked and not moved, so that the old journal stays in force if the new one does not fit.
        previous = _renamed(self.journal_path, "previous")
        if self.journal_path.is_file():
            previous.unlink(missing_ok=True)
            previous.hardlink_to(self.journal_path)
        self.save(journal)
        if self.events_path.exists():
            self.events_path.replace(_renamed(self.events_path, "previous"))

    def set_aside(self, label: str = "previous") -> bool:
        """The result is whether there was a journal."""
        had_journal = os.path.lexists(self.journal_path)
        for path in filter(os.path.lexists, (self.events_path, self.journal_path)):
            path.replace(_renamed(path, label))
        return had_journal


def _renamed(path: Path, label: str) -> Path:
    return path.with_stem(f"{label}-{path.stem}")
