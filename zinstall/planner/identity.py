"""Finds the confirmed disk again, whatever it is called by now."""

from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.plan import TargetDisk


def partitioned_disk(disks: tuple[Disk, ...], target: TargetDisk) -> Disk | None:
    """The disk that carries this run's partition GUIDs."""
    guids = {partition.guid for partition in target.partitions}
    found = [d for d in disks if guids <= {child.partition_uuid for child in d.children}]
    if len(found) > 1:
        names = " and ".join(disk.path for disk in found)
        raise Refused(f"{names} both carry this run's partitions. Detach the clone, then resume.")
    return found[0] if found else None


def confirmed_disk(
    disks: tuple[Disk, ...], target: TargetDisk, same_boot: bool, wiping_began: bool
) -> Disk:
    """The disk that the user agreed to erase, before it has partitions of ours."""

    def has_confirmed_contents(disk: Disk) -> bool:
        if not wiping_began:
            return disk.signatures == target.signatures
        return set(disk.signatures) <= set(target.signatures)

    alike = [
        disk
        for disk in disks
        if (disk.serial, disk.wwn, disk.size, disk.logical_sector or 512)
        == (target.serial, target.wwn, target.size, target.sector)
    ]
    matches = list(filter(has_confirmed_contents, alike))
    if same_boot and len(alike) > 1:
        matches = [disk for disk in matches if disk.path == target.device]
    if len(matches) == 1:
        return matches[0]
    if matches:
        cause = "cannot be told apart from another disk"
    elif alike:
        cause = "no longer holds what you agreed to erase"
    else:
        cause = "is not attached, or was swapped for another"
    raise Refused(
        f"The target disk ({target.description}) {cause}. Attach it and resume, "
        "or run `zinstall abort` and confirm a disk anew."
    )
