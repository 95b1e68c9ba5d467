"""A pool that is opened on another machine, and the record from which it is closed again."""

from operator import not_
from typing import Annotated, Literal

from pydantic import Field

from zinstall.model.base import Frozen
from zinstall.model.environments import Rollback
from zinstall.model.finding import Finding
from zinstall.model.journal import NodeJournal
from zinstall.model.names import AbsolutePath, PoolGuid
from zinstall.model.pools import LastUse

# The keys of the questions that `mount` can stop at.
ROOT, REWIND, LOG, DAMAGE = "root", "rewind", "log", "damage"
Action = Literal["mount", "repair", "rollback", "release"]
Part = Literal["host-id", "cache", "initramfs", "grub", "firmware", "backup", "key"]


class MountOptions(Frozen):
    pool: str
    """A name or a GUID."""
    at: str
    write: bool = False
    force: bool = False
    root: str = ""
    boot_pool: str = ""
    key_files: tuple[str, ...] = ()
    rewind: bool = False
    accept_loss: bool = False
    discard_log: bool = False
    accept_damage: bool = False


class OpenPool(Frozen):
    name: str
    guid: PoolGuid
    alias: str
    """What this machine calls it, which differs if it has a pool of that name itself."""
    last_use: LastUse | None = None
    reading: str = ""
    """What zinstall took to be wrong with it, for the case that ZFS does not open it."""


class View(Frozen):
    """A folder with the system in it, as it is or as a snapshot has it."""

    at: AbsolutePath
    snapshot: str = ""
    is_own_folder: bool = False


class Opening(Frozen):
    options: MountOptions
    pools: tuple[OpenPool, ...]
    """The chosen one, and then its boot pool if it has one."""
    volumes: tuple[str, ...] = ()
    views: tuple[View, ...]
    boot_id: str
    host_id: int
    root: str | None = None
    """The root dataset. Empty in a pool that holds no system, and None until it is known."""

    @property
    def at(self) -> str:
        return self.views[0].at

    def here(self, dataset: str) -> str:
        """The name that this machine's ZFS knows a dataset or snapshot by."""
        return _renamed(dataset, {pool.name: pool.alias for pool in self.pools})

    def at_home(self, dataset: str) -> str:
        return _renamed(dataset, {pool.alias: pool.name for pool in self.pools})


def pool_of(dataset: str) -> str:
    return dataset.partition("@")[0].partition("/")[0]


def _renamed(dataset: str, names: dict[str, str]) -> str:
    pool = pool_of(dataset)
    return names.get(pool, pool) + dataset[len(pool) :]


class FoundDataset(Frozen):
    name: str
    mountpoint: str
    """As its own system sees it: a path, "legacy" or "none"."""
    canmount: str = "on"
    encryption_root: str = ""
    is_locked: bool = False
    key_format: str = "none"
    key_location: str = "none"
    is_replica: bool = False
    """It is on a backup disk, and `canmount` is that of its original."""


class Placement(Frozen):
    """One filesystem, and where it belongs in the recovered system."""

    source: str
    place: str
    filesystem: str = "zfs"
    options: tuple[str, ...] = ()
    is_aside: bool = False
    """The system has no place for it, so one is made up."""


class Fault(Frozen):
    part: Part
    message: str
    remedy: str
    repairable: bool = True
    kernel: Annotated[str, Field(exclude_if=not_)] = ""
    """The one kernel that it concerns, if any."""


class SystemSnapshot(Frozen):
    name: str
    created: int
    datasets: tuple[str, ...]
    can_roll_back: bool = False
    why_not: str = ""


class Losses(Frozen):
    """What going back to a snapshot would cost."""

    snapshot: SystemSnapshot
    written: dict[str, int]
    """The datasets that go back, with the bytes written to each since."""
    targets: dict[str, str] = {}
    """The snapshot for each. It may be one of a state that an earlier rollback left."""
    destroys: bool = False
    """The present state and the later snapshots are not to be kept."""
    later_snapshots: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    change_count: int | None = None
    """None if the changed files could not be listed."""
    untouched: tuple[str, ...] = ()
    boot_stays: bool = False
    """/boot is not on ZFS."""
    environment: Rollback | None = None
    """In a system with boot environments, this says what happens."""


class RecoveryJournal(NodeJournal):
    version: Literal[1] = 1
    action: Action = "mount"
    opening: Opening
    mounted: tuple[Placement, ...] = ()
    findings: tuple[Finding, ...] = ()
    locked: tuple[str, ...] = ()
    """Encryption roots for which no key was found."""
    boots_here: bool = False
    faults: tuple[Fault, ...] = ()
    rolling_back: tuple[str, ...] = ()
    """The snapshots that a rollback goes to."""
    going_back: tuple[str, ...] = ()
    """The dataset for each of them."""
    destroys_later: bool = False
    """The user has given up the present state and the later snapshots."""

    going_to: Annotated[str, Field(exclude_if=not_)] = ""
    """The saved state, in a system with boot environments."""

    @property
    def is_mounted(self) -> bool:
        return bool(self.mounted) and self.action != "release"

    def holder_of(self, place: str) -> Placement | None:
        return next((found for found in self.mounted if found.place == place), None)
