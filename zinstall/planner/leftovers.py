"""What is on the old disk, and neither copied nor kept."""

from zinstall.model.disk import EFI_TYPES
from zinstall.model.machine import Machine
from zinstall.planner.disks import system_disks

_NOT_THE_OWNERS = ("swap", "LVM2_member")


def unlisted_volumes(machine: Machine) -> tuple[str, ...]:
    """What is on the system's own disks and in none of its tables, such as a guest's disk."""
    own_disks = system_disks(machine, ("/",))
    names = [*(e.source for e in machine.fstab), *(e.source for e in machine.crypttab)]
    known = [device for name in names for _, device in machine.named(name)]
    known += [device for mount in machine.mounts for _, device in machine.devices_of(mount)]
    uuids = {device.uuid for device in known if device.uuid}
    uuids |= {pool.guid for pool in (*machine.zfs.imported, *machine.zfs.cached)}
    found = {
        device.path
        for disk, device in machine.devices()
        if disk.path in own_disks and not (device.children or device.mountpoints)
        if device not in known and device.uuid not in uuids
        if device.partition_type not in EFI_TYPES
        if (device.filesystem or device.kind == "lvm") and device.filesystem not in _NOT_THE_OWNERS
    }
    return tuple(sorted(found))
