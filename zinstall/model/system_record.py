"""What zinstall knows of a system that it has put on ZFS, whatever run came last."""

from typing import Literal

from zinstall.model.base import Frozen
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.leftovers import Leftover
from zinstall.model.names import PoolGuid, PoolName
from zinstall.model.origin import Origin


class SystemRecord(Frozen):
    version: Literal[1] = 1
    layout: Layout
    origin: Origin
    pool_guids: dict[PoolName, PoolGuid]
    former_disks: tuple[TargetDisk, ...] = ()
    """Those that were to be replaced. After an abort, they are still in the pools."""
    leftovers: tuple[Leftover, ...] = ()
    """What is only on the old disks."""
    sources: dict[str, tuple[str, ...]] = {}
    """The UUIDs under each filesystem that was copied."""

    @property
    def boot_guid(self) -> str:
        return self.pool_guids[self.layout.boot_pool.name]

    @property
    def old_uuids(self) -> set[str]:
        return self.origin.root_uuids.union(*self.sources.values())


class Known(Frozen):
    """The system's record and the last run together. An erase is judged by this."""

    system: SystemRecord | None = None
    """Without a record of its own, the one that the last run makes."""
    leftovers: tuple[Leftover, ...] = ()
    awaits_commit: bool = False
    """This is a new system, and its owner has not yet said that it is to stay."""
