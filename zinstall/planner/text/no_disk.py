"""Ways to a disk for the new system that suit this machine, each with what it destroys."""

from collections.abc import Iterator, Sequence

from zinstall.model.answers import Source
from zinstall.model.disk import Disk
from zinstall.model.machine import Machine
from zinstall.model.text import size_text
from zinstall.planner.room.ways import Way, Ways
from zinstall.planner.source.mounts import plan_mounts
from zinstall.planner.storage import disks
from zinstall.planner.text.advice import also_held, own_disks

_SPARE = (
    "Attach a spare disk, which will be erased. One in a USB enclosure will do, and can move to "
    "an internal port later."
)


def no_disk_options(machine: Machine) -> list[str]:
    own, mounts = own_disks(machine), plan_mounts(machine, Source())
    options = [_SPARE]
    options += [
        f"Unmount {disk.path}, if you can lose all that is on it: {disks.contents(disk)}."
        for disk in machine.disks
        if disk not in own and _is_only_mounted(machine, disk)
    ]
    others = " and ".join(also_held(machine, own, mounts))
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
