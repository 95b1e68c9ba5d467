"""Enough of a machine to name its pools and filesystems, read without asking any disk."""

from zinstall.model.machine import Machine, Pool, Zfs
from zinstall.probe import filesystems
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation


def probe_storage_names(host: Host) -> Machine:
    system = Installation(host)
    names = (name for name in zfs.pool_states(host) if not name.startswith("$"))
    return Machine(
        mounts=tuple(system.mounts()),
        fstab=filesystems.probe_fstab(system),
        mount_units=filesystems.probe_mount_units(system.tree),
        zfs=Zfs(
            imported=tuple(Pool(name=name, guid="") for name in names),
            cached=zfs.cached_pools(zfs.pool_cache(system.tree)),
        ),
    )
