"""The state folder: the journal, and where the log and the locks are."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from zinstall.model.base import Frozen
from zinstall.model.errors import Refused
from zinstall.model.journal import JOURNAL_VERSION, Journal, NodeJournal
from zinstall.model.paths import BACKUP_FOLDER, RECOVERY_FOLDER, RUNTIME_FOLDER, STATE_FOLDER
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.lock import is_locked

MAX_JOURNAL_BYTES = 16 * 1024 * 1024
J = TypeVar("J", bound=NodeJournal)
Record = TypeVar("Record", bound=Frozen)


class DamagedJournal(Refused):
    pass


def encode(model: Frozen) -> bytes:
    # The json module, unlike pydantic's own, carries file names that are not UTF-8.
    return json.dumps(model.model_dump(), indent=1).encode() + b"\n"


def read_json(path: Path) -> object:
    with path.open("rb") as file:
        data = file.read(MAX_JOURNAL_BYTES + 1)
    if len(data) > MAX_JOURNAL_BYTES:
        raise ValueError("it is too large")
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise ValueError("it is not whole JSON") from None


def read_journal(path: Path) -> Journal | None:
    return read_as(Journal, path)


def read_as(kind: type[Record], path: Path) -> Record | None:
    try:
        data = read_json(path)
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > JOURNAL_VERSION:
            raise Refused(f"The journal {path} was written by a newer zinstall. Use that version.")
        return kind.model_validate(data)
    except FileNotFoundError:
        return None
    except PermissionError:
        raise Refused("Only root can read the journal. Run zinstall with sudo.") from None
    except ValidationError as error:
        cause = f"its {'.'.join(map(str, error.errors()[0]['loc'])) or 'content'} is not valid"
    except OSError as error:
        cause = str(error.strerror)
    except ValueError as error:
        cause = str(error)
    raise DamagedJournal(f"The journal {path} is damaged: {cause}.")


@dataclass(frozen=True)
class State:
    host: Host

    @property
    def folder(self) -> Path:
        return self.host.path(STATE_FOLDER)

    @property
    def runtime(self) -> Path:
        return self.host.path(RUNTIME_FOLDER)

    @property
    def journal_path(self) -> Path:
        return self.folder / "journal.json"

    @property
    def events_path(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def inventories(self) -> Path:
        return self.folder / "inventories"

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
        return read_journal(self.journal_path)

    def save(self, journal: NodeJournal) -> None:
        self.create()
        write_atomically(self.journal_path, encode(journal))

    def begin(self, journal: NodeJournal) -> None:
        """Start a new run, keeping the last one's journal and log for reference."""
        for leftover in (path for path in self.folder.glob("*") if path.is_dir()):
            if leftover not in map(self.host.path, (RECOVERY_FOLDER, BACKUP_FOLDER)):
                shutil.rmtree(leftover)
        self.set_aside()
        self.save(journal)

    def set_aside(self) -> bool:
        """The result is whether there was a journal."""
        had_journal = self.journal_path.exists()
        for path in (self.events_path, self.journal_path):
            if path.exists():
                path.replace(path.with_stem(f"previous-{path.stem}"))
        return had_journal
