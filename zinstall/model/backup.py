"""Backup disks, and the datasets on both sides of a backup."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple

from zinstall.model.base import Frozen
from zinstall.model.job import AS_TABLE, UNDER_LAYOUT, BackupJob, Original
from zinstall.model.layout import Layout
from zinstall.model.names import PoolGuid, PoolName

OWN = "org.zinstall:"
KEPT = f"{OWN}kept:"
"""Before the name of a property that takes effect only once the replica is made to boot."""
KEPT_CANMOUNT, KEPT_KEY = f"{KEPT}canmount", f"{KEPT}key"
# On the replica's top dataset: when the last backup began, and when the last whole one did.
BEGUN, COMPLETE = f"{OWN}begun", f"{OWN}complete"
COPYING = f"{OWN}copying"
"""On the copy of a filesystem, while what is written since its last snapshot is a backup's."""
CHANGED = "replica-changed"
"""The key of the question whether a replica may be rolled back."""
NO_ROOM = "backup-room"
"""The key of the question what a backup may do about a disk that is too full for it."""


class BackupSummary(Frozen):
    pool: str
    disk: str
    last_backup: int | None
    included: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()


class Replica(Frozen):
    job: Annotated[BackupJob, AS_TABLE, UNDER_LAYOUT]
    pool_guids: dict[PoolName, PoolGuid]
    last_backup: int | None = None
    holds: tuple[str, ...] = ()
    """The data pools and other filesystems that are in the last whole backup."""

    @property
    def layout(self) -> Layout:
        return self.job.layout

    @property
    def name(self) -> str:
        return self.layout.root_pool.name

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
            disk=self.job.disks_text,
            last_backup=self.last_backup,
            included=original.included,
            excluded=original.excluded,
            lacking=tuple(sorted(wanted - {*original.excluded, *self.holds})),
        )


class Replicas(Frozen):
    version: Literal[1] = 1
    disks: tuple[Replica, ...] = ()


class Snapshot(Frozen):
    name: str
    guid: str
    created: int
    written: int = 0
    """The bytes that it has over the one before it."""
    referenced: int = 0
    is_held: bool = False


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


StoredPool = dict[str, StoredDataset]
"""By path, parents first."""


class Pair(NamedTuple):
    """One of the backup disk's pools, and what is to be in it, as they are now."""

    source: StoredPool
    replica: StoredPool
    filesystems: Mapping[str, str] = {}
    """The mount points of those that are copied file by file, by the paths of their copies."""

    @property
    def replica_pool(self) -> str:
        return self.replica[""].name
