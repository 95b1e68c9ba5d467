"""The destinations of backups, and the datasets on both sides of a backup."""

from collections.abc import Iterable, Mapping
from operator import not_
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from zinstall.model.base import Frozen
from zinstall.model.job import AS_TABLE, UNDER_LAYOUT, BackupJob, Original
from zinstall.model.layout import Layout
from zinstall.model.names import PoolGuid, PoolName
from zinstall.model.origin import Origin

OWN = "org.zinstall:"
KEPT = f"{OWN}kept:"
"""Before the name of a property that takes effect only once the replica is made to boot."""
KEPT_CANMOUNT, KEPT_KEY = f"{KEPT}canmount", f"{KEPT}key"
# On the replica's top dataset: when the last backup began, and when the last whole one did.
BEGUN, COMPLETE = f"{OWN}begun", f"{OWN}complete"
# On another machine, in place of what a disk has in its partitions and its files.
TAG, DESCRIPTION = f"{OWN}tag", f"{OWN}description:"
BOOTS = f"{OWN}boots"
"""The default root, from each time at which a backup found another."""
RETIRED = f"{OWN}retired"
"""On the copy of a dataset that is no longer sent: its canmount while it was."""
COPYING = f"{OWN}copying"
"""On the copy of a filesystem, while what is written since its last snapshot is a backup's."""
CHANGED = "replica-changed"
"""The key of the question whether a replica may be rolled back."""
NO_ROOM = "backup-room"
"""The key of the question what a backup may do about a disk that is too full for it."""
Schedule = Literal["hourly", "daily", "weekly", "off"]


class BackupSummary(Frozen):
    pool: str
    disk: str
    last_backup: int | None
    included: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()
    over_ssh: bool = False
    trouble: str = ""
    has_earlier_passphrase: bool = False


class Description(Frozen):
    """What a restore has to know of the system before it has any of its files."""

    version: Literal[1] = 1
    layout: Layout
    origin: Origin
    packages: dict[str, str]
    """The versions of those that its boot depends on."""


class Replica(Frozen):
    job: Annotated[BackupJob, AS_TABLE, UNDER_LAYOUT]
    pool_guids: dict[PoolName, PoolGuid]
    last_backup: int | None = None
    holds: tuple[str, ...] = ()
    """The data pools and other filesystems that are in the last whole backup."""
    trouble: Annotated[str, Field(exclude_if=not_)] = ""
    """Why the last backup that ran by itself failed, unless one has worked since."""
    has_earlier_passphrase: Annotated[bool, Field(exclude_if=not_)] = False

    @property
    def layout(self) -> Layout:
        return self.job.layout

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def original(self) -> Original:
        return self.job.replica_of

    @property
    def summary(self) -> BackupSummary:
        return self.summary_beside(())

    def summary_beside(self, other_data: Iterable[str]) -> BackupSummary:
        """`other_data` names what the system has now outside its own pools."""
        original = self.original
        wanted = {*other_data, *original.included, *original.lacking}
        return BackupSummary(
            pool=self.name,
            disk=self.job.far.host if self.job.far else self.job.disks_text,
            over_ssh=bool(self.job.far),
            trouble=self.trouble,
            has_earlier_passphrase=self.has_earlier_passphrase,
            last_backup=self.last_backup,
            included=original.included,
            excluded=original.excluded,
            lacking=tuple(sorted(wanted - {*original.excluded, *self.holds})),
        )


class Replicas(Frozen):
    version: Literal[1] = 1
    disks: tuple[Replica, ...] = ()
    """Those on other machines too."""
    schedule: Annotated[Schedule, Field(exclude_if=lambda value: value == "off")] = "off"


class Snapshot(Frozen):
    name: str
    guid: str
    created: int
    written: int = 0
    """The bytes that it has over the one before it."""
    referenced: int = 0
    is_held: bool = False


class Bookmark(Frozen):
    name: str
    guid: str
    position: int
    """How many of the dataset's snapshots are older."""


class StoredDataset(Frozen):
    path: str
    """Its name without the pool's, and so the same on both sides. Empty for the top."""
    name: str = ""
    is_volume: bool = False
    origin: str = ""
    """The path of the dataset that it is a clone of."""
    origin_snapshot: str = ""
    is_encrypted: bool = False
    inherits_key: bool = False
    is_partial: bool = False
    """A receive into it was cut short, and can be resumed."""
    is_opted_out: bool = False
    written: int = 0
    """Since its latest snapshot."""
    used: int = 0
    used_by_children: int = 0
    """A half-received incremental stream counts as a child."""
    properties: dict[str, str] = {}
    """Those that are set on it, and not inherited."""
    snapshots: tuple[Snapshot, ...] = ()
    """Oldest first."""
    bookmarks: tuple[Bookmark, ...] = ()

    def snapshot(self, name: str) -> Snapshot | None:
        return next((each for each in self.snapshots if each.name == name), None)


StoredPool = dict[str, StoredDataset]
"""By path, parents first."""


class Pair(NamedTuple):
    """One of the destination's pools, and what is to be in it, as they are now."""

    source: StoredPool
    replica: StoredPool
    filesystems: Mapping[str, str] = {}
    """The mount points of those that are copied file by file, by the paths of their copies."""

    @property
    def replica_pool(self) -> str:
        return self.replica[""].name
