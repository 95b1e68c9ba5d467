"""Ways to a disk for the new system that suit this machine, each with what it destroys."""

from collections.abc import Iterator, Sequence

from zinstall.model.answers import Source
from zinstall.model.disk import EFI_TYPES, BlockDevice, Disk
from zinstall.model.finding import Finding, warning
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.plan import MountPlan
from zinstall.model.text import size_text, some_of
from zinstall.planner.source.mounts import EFI_MOUNTS, plan_mounts
from zinstall.planner.storage import disks
from zinstall.planner.storage.partitions import smallest_match

_SPARE = (
    "Attach a spare disk, which will be erased. One in a USB enclosure will do, and can move to "
    "an internal port later."
)
_NO_FILES = (None, "swap", "LVM2_member", "linux_raid_member")


def no_disk_options(machine: Machine) -> list[str]:
    own, mounts = _own_disks(machine), plan_mounts(machine, Source())
    options = [_SPARE]
    options += [
        f"Unmount {disk.path}, if you can lose all that is on it: {disks.contents(disk)}."
        for disk in machine.disks
        if disk not in own and _is_only_mounted(machine, disk)
    ]
    others = " and ".join(_also_held(machine, own, mounts))
    if len(own) > 1 and _is_mirrored(machine, own):
        first = min(reversed(own), key=lambda disk: disk.size)
        rest = " and ".join(disk.path for disk in own if disk is not first)
        options.append(
            f"Take {first.path} out of the md RAID 1, convert onto it, and add {rest} with "
            "`zinstall attach`. Back up first: that erases each disk whole"
            f"{f', with {others}' if others else ''}, and no copy is redundant meanwhile."
        )
    elif len(own) == 1 and others:
        options[0] += (
            f" The new system should stay on it: {own[0].path} also holds {others}, which "
            "mirroring back with `zinstall attach` would erase."
        )
    elif len(own) == 1:
        options.append(
            f"To end up on {own[0].path}, convert onto a USB disk that is no larger "
            f"({size_text(own[0].size)}), boot that, and mirror it back with `zinstall attach`. "
            f"That erases all of {own[0].path}, with the old system."
        )
    return [*_sharing_options(machine), *options]


def _sharing_options(machine: Machine) -> Iterator[str]:
    # The planning of room leads back to this module, through the checks of a target.
    from zinstall.planner.room.ways import Way, Ways

    for disk in machine.disks:
        if not (ways := Ways(machine, disk, Source())).is_any_possible():
            continue
        possible = {
            'its unallocated space (target.space = "free")': isinstance(ways.judge("free"), Way),
            'room from shrinking this system (target.space = "shrink")': isinstance(
                ways.judge("shrink"), Way
            ),
            "partitions that you can lose (target.partitions)": ways.most_from_partitions() > 0,
        }
        room = ", or ".join(words for words, is_possible in possible.items() if is_possible)
        yield (
            f"Share {disk.path}, which is then changed but not erased. The new system can take "
            f"{room}. The wizard offers that too."
        )


def single_disk_findings(
    machine: Machine, layout: Layout, mounts: Sequence[MountPlan]
) -> Iterator[Finding]:
    """The old disk is the one that people will attach, so say now what would come of that."""
    target = layout.disks[0]
    own = [disk for disk in _own_disks(machine) if disk.path != target.device]
    least = smallest_match(target)
    fitting = [d for d in own if d.size >= least and (d.logical_sector or 512) <= layout.block_size]
    advice = (
        "Keep backups. `zinstall attach` can add a mirror later, on a disk as large, which it "
        "erases."
    )
    if others := _also_held(machine, fitting, mounts):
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
        others = _also_held(machine, [old], mounts)
        yield warning(
            "no-way-back",
            f"{old.path} {cause}, so `zinstall attach` can never mirror the new system onto it.",
            f"The new system stays on {target.device}, which leaves {' and '.join(others)} intact."
            if others
            else f"If the new system is to end up on {old.path}, {remedy}.",
        )


def _own_disks(machine: Machine) -> list[Disk]:
    paths = disks.system_disks(machine, ("/",))
    return [disk for disk in machine.disks if disk.path in paths]


def _is_mirrored(machine: Machine, own: Sequence[Disk]) -> bool:
    """Whether each disk has all of the root filesystem, so that any one can be spared."""
    arrays = {d.path for d in disks.stack_under(machine, "/") if d.kind.startswith("raid")}
    mirrors = [{d.path for d in disk.tree() if d.kind == "raid1"} for disk in own]
    return bool(arrays) and all(arrays <= held for held in mirrors)


def _is_only_mounted(machine: Machine, disk: Disk) -> bool:
    if not any(device.mountpoints for device in disk.tree()):
        return False
    parts = tuple(child.but(mountpoints=()) for child in disk.children)
    idle = disk.but(mountpoints=(), children=parts, held=False)
    is_swap = any("[SWAP]" in device.mountpoints for device in disk.tree())
    return not is_swap and not disks.obstacles(machine.but(disks=(idle,), mounts=()), idle)


def _also_held(machine: Machine, own: Sequence[Disk], mounts: Sequence[MountPlan]) -> list[str]:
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
