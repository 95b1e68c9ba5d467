"""The files by which a system imports and mounts its pools."""

from collections.abc import Container, Mapping
from functools import partial

import assets
from zinstall.model.command import Command, command
from zinstall.model.layout import BOOTED_PROPERTY, Layout
from zinstall.planner.boot import bootfiles
from zinstall.system import zfs
from zinstall.system.installation import Installation

IMPORT_UNIT = "zinstall-import-boot-pool.service"
_IMPORT_UNITS = (IMPORT_UNIT, "zfs.target", "zfs-import.target")
_MARK_UNIT = "zinstall-mark-booted.service"
MOUNT_CACHES = "/etc/zfs/zfs-list.cache"
# The columns that zfs-mount-generator expects, in its order.
_CACHE_COLUMNS = (
    "name,mountpoint,canmount,atime,relatime,devices,exec,readonly,setuid,nbmand,encroot,keylocation,"
    + ",".join(
        f"org.openzfs.systemd:{name}"
        for name in (
            "requires requires-mounts-for before after wanted-by required-by nofail ignore"
        ).split()
    )
)
_OPPOSITE = {"on": "off", "off": "on"}


async def write_mount_cache(
    system: Installation, pool: str, alias: str, overridden: Container[tuple[str, str]] = ()
) -> None:
    """With these caches systemd knows the datasets as mount units, and orders them like fstab's.

    `overridden` has the datasets and properties that a mount option makes ZFS misreport for now.
    """

    def own_value(dataset: str, column: str, value: str) -> str:
        if column in ("name", "encroot") and value.startswith(alias):
            return pool + value[len(alias) :]
        return _OPPOSITE[value] if (dataset, column) in overridden else value

    rows = (
        "\t".join(map(partial(own_value, row[0]), _CACHE_COLUMNS.split(","), row))
        for row in await zfs.mount_settings(system.host, alias, _CACHE_COLUMNS)
    )
    cache = bootfiles.mount_cache("\n".join(rows), system.root or "")
    system.tree.write(f"{MOUNT_CACHES}/{pool}", cache)


async def enable_boot_pool_import(system: Installation, pool: str, guid: str) -> None:
    unit = assets.render(IMPORT_UNIT, pool=pool, guid=guid)
    system.tree.write(f"/etc/systemd/system/{IMPORT_UNIT}", unit)
    await system.host.runner.run(command("systemctl", "enable", *_IMPORT_UNITS, root=system.root))


async def enable_pool_units(system: Installation, layout: Layout, guids: Mapping[str, str]) -> None:
    await enable_boot_pool_import(system, layout.boot_pool.name, guids[layout.boot_pool.name])
    mark = assets.render(_MARK_UNIT, pool=layout.root_pool.name, property=BOOTED_PROPERTY)
    system.tree.write(f"/etc/systemd/system/{_MARK_UNIT}", mark)
    await system.host.runner.run(command("systemctl", "enable", _MARK_UNIT, root=system.root))


def enabling_commands(root: str | None) -> list[Command]:
    """What `enable_pool_units` runs."""
    groups = (_IMPORT_UNITS, (_MARK_UNIT,))
    return [command("systemctl", "enable", *units, root=root) for units in groups]
