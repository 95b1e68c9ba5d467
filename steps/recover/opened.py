"""The opened pools, and the system in them, as they are right now."""

from dataclasses import dataclass

from zinstall.model.backup import KEPT_CANMOUNT
from zinstall.model.disk import Disk
from zinstall.model.recovery import FoundDataset, Opening, OpenPool
from zinstall.probe.pools import members_of
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation

_COLUMNS = (
    f"name,mountpoint,canmount,encryptionroot,keystatus,keyformat,keylocation,{KEPT_CANMOUNT}"
)


@dataclass(frozen=True)
class Opened:
    host: Host
    opening: Opening

    @property
    def system(self) -> Installation:
        return Installation(self.host, self.opening.at)

    async def imported(self) -> list[OpenPool]:
        present = {(pool.guid, pool.name) for pool in await zfs.imported_pools(self.host)}
        return [pool for pool in self.opening.pools if (pool.guid, pool.alias) in present]

    def own_disks(self, disks: tuple[Disk, ...]) -> list[Disk]:
        holders = (disk for pool in self.opening.pools for disk, _ in members_of(disks, pool.guid))
        return list({disk.path: disk for disk in holders}.values())

    async def listing(self, kind: str, columns: str) -> list[list[str]]:
        """Oldest first. The first column is a name, as the pool's own system spells it."""
        aliases = (pool.alias for pool in self.opening.pools)
        rows = await zfs.list_columns(self.host, kind, columns, *aliases)
        return [[self.opening.at_home(name), *rest] for name, *rest in rows]

    async def overridden(self, pool: OpenPool) -> set[tuple[str, str]]:
        """The datasets and properties that the recovery's nodev and nosuid have turned off."""
        return await zfs.overridden(self.host, pool.alias, "devices", "setuid")

    async def datasets(self, kinds: str = "filesystem") -> list[FoundDataset]:
        rows = await self.listing(kinds, _COLUMNS)
        return [
            FoundDataset(
                name=name,
                mountpoint=place.removeprefix(self.opening.at) or "/",
                canmount=canmount if kept == "-" else kept,
                is_replica=kept != "-",
                encryption_root="" if holder == "-" else self.opening.at_home(holder),
                is_locked=key == "unavailable",
                key_format=key_format,
                key_location=location,
            )
            for name, place, canmount, holder, key, key_format, location, kept in rows
        ]
