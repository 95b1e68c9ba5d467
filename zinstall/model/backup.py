"""Backup disks, and the datasets on both sides of a backup."""

from typing import Literal

from zinstall.model.base import Frozen
from zinstall.model.names import PoolGuid, PoolName
from zinstall.model.plan import Layout

OWN = "org.zinstall:"
KEPT = f"{OWN}kept:"
"""Before the name of a property that takes effect only once the replica is made to boot."""
KEPT_CANMOUNT, KEPT_KEY = f"{KEPT}canmount", f"{KEPT}key"
# On the replica's top dataset: when the last backup began, and when the last whole one did.
BEGUN, COMPLETE = f"{OWN}begun", f"{OWN}complete"
CHANGED = "replica-changed"
"""The key of the question whether a replica may be rolled back."""


class BackupSummary(Frozen):
    pool: str
    disk: str
    last_backup: int | None


class Replica(Frozen):
    layout: Layout
    pool_guids: dict[PoolName, PoolGuid]
    last_backup: int | None = None

    @property
    def name(self) -> str:
        return self.layout.root_pool.name

    @property
    def summary(self) -> BackupSummary:
        disk = self.layout.disks_text
        return BackupSummary(pool=self.name, disk=disk, last_backup=self.last_backup)


class Replicas(Frozen):
    version: Literal[1] = 1
    disks: tuple[Replica, ...] = ()


class Snapshot(Frozen):
    name: str
    guid: str
    created: int
    written: int = 0
    """The bytes that it has over the one before it."""


class StoredDataset(Frozen):
    path: str
    """Its name without the pool's, and so the same on both sides. Empty for the top."""
    is_volume: bool = False
    origin: str = ""
    """The path of the dataset that it is a clone of."""
    is_encrypted: bool = False
    inherits_key: bool = False
    is_partial: bool = False
    """A receive into it was cut short, and can be resumed."""
    is_opted_out: bool = False
    written: int = 0
    """Since its latest snapshot."""
    properties: dict[str, str] = {}
    """Those that are set on it, and not inherited."""
    snapshots: tuple[Snapshot, ...] = ()
    """Oldest first."""


StoredPool = dict[str, StoredDataset]
"""By path, parents first."""
