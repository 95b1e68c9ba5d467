"""Which partitions of a disk are the old system's, and whether they are free to go."""

from collections.abc import Collection, Iterable

from zinstall.model.disk import BIOS_BOOT_TYPE, EFI_TYPES, KERNEL_NAME, BlockDevice, Disk
from zinstall.model.job import ReclaimJob
from zinstall.model.journal import Journal
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.machine import Machine
from zinstall.model.system_record import SystemRecord
from zinstall.planner.attach import attach_obstacles
from zinstall.planner.source.leftovers import old_stacks


def old_partitions(
    disk: Disk, uuids: Collection[str], retired: Collection[str]
) -> list[BlockDevice]:
    """Those with its files or its swap. `retired` are names from its fstab and crypttab."""
    # A name such as /dev/sda3 may mean somebody else's partition by now.
    lasting = [name for name in retired if not KERNEL_NAME.fullmatch(name)]

    def has_files(part: BlockDevice) -> bool:
        return any(device.uuid in uuids for device in part.tree())

    def has_swap(part: BlockDevice) -> bool:
        names = {"swap": retired, None: lasting}.get(part.filesystem, ())
        return any(map(part.answers_to, names))

    is_its_disk = any(map(has_files, disk.partitions))
    return [part for part in disk.partitions if is_its_disk and (has_files(part) or has_swap(part))]


def firmware_partitions(disk: Disk) -> list[BlockDevice]:
    """Other than zinstall's own."""
    return [
        part
        for part in disk.partitions
        if part.partition_type in (*EFI_TYPES, BIOS_BOOT_TYPE)
        if not (part.partition_label or "").startswith(LABEL_PREFIX)
    ]


def only(disk: Disk, parts: Iterable[BlockDevice]) -> Disk:
    """The disk as if it had no other partitions, and no table."""
    return disk.but(children=tuple(parts), table=None, held=False)


def partition_obstacles(
    machine: Machine, disk: Disk, parts: Collection[BlockDevice], is_old_system: bool
) -> list[str]:
    """Why these cannot be erased. Each reason completes "it ..."."""
    part = only(disk, parts)
    rest = only(disk, (child for child in disk.children if child not in parts)).but(path="")
    others = (other for other in machine.disks if other.path != disk.path)
    return attach_obstacles(machine.but(disks=(part, rest, *others)), part, is_old_system)


def disks_in_clear(machine: Machine, system: SystemRecord, last: Journal | None) -> tuple[str, ...]:
    """A reclaim clears the labels first, so one that has not finished counts too."""
    if not system.layout.encrypted:
        return ()
    # The boot pool is in the clear as well.
    stacks = [
        s for place, s in old_stacks(system.origin, system.sources).items() if place != "/boot"
    ]
    found = set()
    for stack in stacks:
        layers = [(disk, device) for disk, device in machine.devices() if device.uuid in stack]
        if all(device.filesystem != "crypto_LUKS" for _, device in layers):
            found |= {disk.path for disk, _ in layers}
    if last and isinstance(last.job, ReclaimJob) and last.touched_disks and not last.finished:
        plan = last.job.reclaiming
        if plan.overwrites_disk or plan.overwrites_tail:
            found.add(plan.disk.device)
    return tuple(sorted(found))
