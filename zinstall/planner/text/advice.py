"""What would come of mirroring a new system onto its old disk."""

from collections.abc import Iterator, Sequence

from zinstall.model.disk import EFI_TYPES, BlockDevice, Disk
from zinstall.model.finding import Finding, warning
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.plan import MountPlan
from zinstall.model.text import size_text, some_of
from zinstall.planner.source.mounts import EFI_MOUNTS
from zinstall.planner.storage import disks
from zinstall.planner.storage.partitions import smallest_match

_NO_FILES = (None, "swap", "LVM2_member", "linux_raid_member")


def single_disk_findings(
    machine: Machine, layout: Layout, mounts: Sequence[MountPlan]
) -> Iterator[Finding]:
    """The old disk is the one that people will attach, so say now what would come of that."""
    target = layout.disks[0]
    own = [disk for disk in own_disks(machine) if disk.path != target.device]
    least = smallest_match(target)
    fitting = [d for d in own if d.size >= least and (d.logical_sector or 512) <= layout.block_size]
    advice = (
        "Keep backups. `zinstall attach` can add a mirror later, on a disk as large, which it "
        "erases."
    )
    if others := also_held(machine, fitting, mounts):
        paths = " and ".join(disk.path for disk in fitting)
        advice += f" On {paths}, that would destroy {' and '.join(others)}."
    yield warning("single-disk", "On one disk, ZFS detects damage but cannot repair it.", advice)
    # A larger internal disk is simply the old one's successor.
    is_stopover = target.usb or any(d.kind == "raid1" for d in disks.stack_under(machine, "/"))
    if own and not fitting and is_stopover:
        old = max(own, key=lambda disk: disk.size)
        is_small = old.size < least
        cause = (
            f"is smaller than {target.device}, by {size_text(target.size - old.size)}"
            if is_small
            else f"has sectors of {old.logical_sector} bytes, above the pool's ashift"
        )
        remedy = (
            f"convert onto a disk of at most {size_text(old.size)}"
            if is_small
            else "leave ashift automatic"
        )
        others = also_held(machine, [old], mounts)
        yield warning(
            "no-way-back",
            f"{old.path} {cause}, so `zinstall attach` can never mirror the new system onto it.",
            f"The new system stays on {target.device}, which leaves {' and '.join(others)} intact."
            if others
            else f"If the new system is to end up on {old.path}, {remedy}.",
        )


def own_disks(machine: Machine) -> list[Disk]:
    paths = disks.system_disks(machine, ("/",))
    return [disk for disk in machine.disks if disk.path in paths]


def also_held(machine: Machine, own: Sequence[Disk], mounts: Sequence[MountPlan]) -> list[str]:
    """What is on the system's disks, and is not copied."""
    places = (m.target for m in mounts if m.treatment == "copy" or m.target in EFI_MOUNTS)
    replaced = {
        device.path
        for mount in filter(None, map(machine.mount_at, places))
        for _, device in machine.devices_of(mount)
    }

    def holds_files(device: BlockDevice) -> bool:
        has_content = device.filesystem not in _NO_FILES or (
            device.kind == "lvm" and not device.filesystem
        )
        return has_content and not device.children and device.partition_type not in EFI_TYPES

    volumes = {
        device.path: f"{device.path} ({disks.content(device)})"
        for disk in own
        for device in disk.tree()
        if holds_files(device) and device.path not in replaced and not disks.is_windows(device)
    }
    has_windows = any(disks.is_windows(device) for disk in own for device in disk.tree())
    listed = some_of(list(volumes.values()), 2)
    return [disks.WINDOWS] * has_windows + [listed] * bool(listed)
