"""Which disks can be a target, and what erasing one would destroy."""

from zinstall.model.disk import KERNEL_NAME, BlockDevice, Disk
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.machine import Machine
from zinstall.model.smart import Ashift
from zinstall.model.systems import SYSTEM_MOUNTS
from zinstall.model.text import size_text, some_of
from zinstall.planner.storage.ashift import detect_ashift
from zinstall.planner.storage.partitions import smallest_disk

WINDOWS = "Windows or its files"
_MEMBERS = {
    "LVM2_member": "an LVM volume group",
    "linux_raid_member": "an md array",
    "isw_raid_member": "a firmware RAID array",
    "ddf_raid_member": "a firmware RAID array",
}
_HOLDERS = {"lvm": "LVM volume", "crypt": "open LUKS volume", "mpath": "multipath device"}
_WINDOWS_RESERVED = "e3c9e316-0b5c-4db8-817d-f92df00215ae"


def system_disks(machine: Machine, places: tuple[str, ...] = SYSTEM_MOUNTS) -> set[str]:
    mounts = filter(None, map(machine.mount_at, places))
    return {disk.path for mount in mounts for disk, _ in machine.devices_of(mount)}


def stack_under(machine: Machine, place: str) -> list[BlockDevice]:
    """Every block device between a mount and its disks."""
    mount = machine.mount_at(place)
    holders = [device for _, device in machine.devices_of(mount)] if mount else []
    return [d for _, d in machine.devices() if any(inner in holders for inner in d.tree())]


def is_encrypted(machine: Machine, place: str) -> bool:
    return any(device.kind == "crypt" for device in stack_under(machine, place))


def boot_is_encrypted(machine: Machine) -> bool:
    return is_encrypted(machine, "/boot" if machine.mount_at("/boot") else "/")


def ashift_of(disk: Disk) -> Ashift:
    return detect_ashift(disk.smart, disk.logical_sector, disk.physical_sector, disk.bus == "usb")


def obstacles(machine: Machine, disk: Disk) -> list[str]:
    """Every reason why a disk cannot be a target; each completes "it ..."."""
    return occupations(machine, disk) + unfitness(machine, disk)


def occupations(machine: Machine, disk: Disk) -> list[str]:
    """The reasons that keep it from being erased for any purpose."""
    return _uses(machine, disk) or ["is held open by the kernel or another program"] * disk.held


def wrong_kind(disk: Disk) -> list[str]:
    """Why nothing that boots can be written to it."""
    return ["is read-only"] * disk.read_only + ["is a ZFS volume"] * disk.path.startswith("/dev/zd")


def unfitness(machine: Machine, disk: Disk) -> list[str]:
    """The reasons that have nothing to do with what is on it."""
    reasons = wrong_kind(disk)
    sector = disk.logical_sector or 512
    if sector not in (512, 1024, 2048, 4096):
        reasons.append(f"has {sector}-byte sectors, which no firmware boots from")
    elif sector != 512 and machine.firmware == "bios":
        reasons.append(f"has {sector}-byte sectors, which only UEFI boots from")
    if disk.size < (least := smallest_disk(machine.boot_used)):
        reasons.append(
            f"is too small: {size_text(disk.size)}, where {size_text(least)} is the least"
        )
    return reasons


def _uses(machine: Machine, disk: Disk) -> list[str]:
    if disk.path in system_disks(machine):
        return [
            "holds the system to be converted" if machine.rescue else "holds the running system"
        ]
    devices = list(disk.tree())
    reasons = []
    places = {place for device in devices for place in device.mountpoints}
    places |= {m.target for m in machine.mounts if any(d is disk for d, _ in machine.devices_of(m))}
    if mounted := sorted(places - {"[SWAP]"}):
        reasons.append(f"is mounted at {some_of(mounted, 3)}")
    if "[SWAP]" in places or any(d.answers_to(s.path) for d in devices for s in machine.swaps):
        reasons.append("is in use as swap")
    for device in devices[1:]:
        if device.kind != "part":
            kind = "md array" if device.path.startswith("/dev/md") else _HOLDERS.get(device.kind)
            reasons.append(f"holds the {kind or 'device'} {device.path}")
    for pool in machine.zfs.imported:
        if any(d.uuid == pool.guid or any(map(d.answers_to, pool.devices)) for d in devices):
            reasons.append(f"is part of the imported pool {pool.name}")
    return reasons or _claims(machine, disk)


def _claims(machine: Machine, disk: Disk) -> list[str]:
    """Idle is not free: the system may need the disk at its next boot."""
    devices = list(disk.tree())
    reasons = [
        f"is named in /etc/fstab for {entry.target if entry.filesystem != 'swap' else 'swap'}"
        for entry in machine.fstab
        if disk.path in machine.disks_behind(entry.source)
    ]
    reasons += [
        f"is named in /etc/crypttab for {entry.name}"
        for entry in machine.crypttab
        if disk.path in machine.disks_behind(entry.source)
    ]
    reasons += [
        f"may be what the system calls {name} (if it is not, clear {device.path} with wipefs, "
        "which destroys its files)"
        for name, filesystem in _untraceable(machine).items()
        for device in devices
        if device.filesystem and filesystem in (device.filesystem, "auto")
        if _partition_number(device.path) == _partition_number(name)
    ]
    reasons += [
        f"is part of the pool {pool.name}, which this system imports at boot"
        for pool in machine.zfs.cached
        if any(device.uuid == pool.guid for device in devices)
    ]
    reasons += [
        f"is part of {_MEMBERS[device.filesystem]} (if that is obsolete, clear {device.path} "
        "with wipefs, which can destroy its data on other disks too)"
        for device in devices
        if device.filesystem in _MEMBERS
    ]
    if any(device.filesystem == "mpath_member" for device in devices):
        reasons.append("is a path of a multipath device")
    return reasons


def _partition_number(name: str) -> str | None:
    match = KERNEL_NAME.fullmatch(name)
    return match[2] if match else None


def _untraceable(machine: Machine) -> dict[str, str]:
    """From a rescue shell: names like /dev/sdb1 that lead to no device, with what they hold."""
    wanted = {e.source: e.filesystem for e in machine.fstab if e.filesystem != "swap"}
    wanted |= {entry.source: "crypto_LUKS" for entry in machine.crypttab}
    return {
        name: filesystem
        for name, filesystem in (wanted.items() if machine.rescue else ())
        if KERNEL_NAME.fullmatch(name) and not machine.named(name)
    }


def is_windows(device: BlockDevice) -> bool:
    return device.filesystem in ("ntfs", "BitLocker") or device.partition_type == _WINDOWS_RESERVED


def other_systems(disk: Disk) -> list[str]:
    """Contents that take a confirmation of their own."""
    found = []
    devices = list(disk.tree())
    if any(map(is_windows, devices)):
        found.append(WINDOWS)
    if any(d.partition_label == f"{LABEL_PREFIX}rpool" and d.filesystem for d in devices):
        found.append("the result of an earlier conversion")
    return found


def contents(disk: Disk) -> str:
    parts = [content(d) for d in disk.tree() if d.filesystem or (d is not disk and not d.children)]
    if parts:
        return some_of(parts, 6)
    if not disk.examined:
        return "unknown"
    return f"an empty {disk.table} partition table" if disk.table else "blank"


def content(device: BlockDevice) -> str:
    kind = {"zfs_member": "ZFS pool", "crypto_LUKS": "LUKS", "LVM2_member": "LVM", None: "unknown"}
    label = f' "{device.label}"' if device.label else ""
    return f"{kind.get(device.filesystem, device.filesystem)}{label} {size_text(device.size)}"
