"""The journal of the latest backup, and the list of this system's destinations."""

from pathlib import Path

from zinstall.engine.formats import encode
from zinstall.engine.state import State, read_as
from zinstall.model.backup import Replica, Replicas, Schedule
from zinstall.model.paths import BACKUP_FOLDER
from zinstall.system.files import write_atomically

REPLICAS = f"{BACKUP_FOLDER}/disks.json"


def read_list(path: Path) -> Replicas:
    return read_as(Replicas, path) or Replicas(disks=())


def change_list(path: Path, **changes: object) -> None:
    write_atomically(path, encode(read_list(path).but(**changes)))


def read_replicas(path: Path) -> tuple[Replica, ...]:
    return read_list(path).disks


class BackupState(State):
    """Apart from the conversion's, so that a lost backup disk never stands in an attach's way."""

    @property
    def folder(self) -> Path:
        return self.host.path(BACKUP_FOLDER)

    @property
    def worker_lock(self) -> Path:
        return self.runtime / "backup-worker.lock"

    @property
    def worker_options(self) -> tuple[str, ...]:
        return ("--backup",)


def known_replicas(state: State) -> tuple[Replica, ...]:
    return read_replicas(state.host.path(REPLICAS))


def schedule_of(state: State) -> Schedule:
    return read_list(state.host.path(REPLICAS)).schedule


def update_replica(state: State, name: str, **changes: object) -> None:
    for replica in (known for known in known_replicas(state) if known.name == name):
        record_replica(state, name, replica.but(**changes))


def record_replica(state: State, name: str, replica: Replica | None) -> None:
    others = tuple(known for known in known_replicas(state) if known.name != name)
    change_list(state.host.path(REPLICAS), disks=(*others, replica) if replica else others)
