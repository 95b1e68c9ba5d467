"""Knows a run's disks and systems again, whatever they are called by now."""

from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.layout import Layout, PoolRole, TargetDisk
from zinstall.model.machine import Machine, Member


def root_uuid(machine: Machine) -> str | None:
    root = machine.mount_at("/")
    return next((device.uuid for _, device in machine.devices_of(root)), None) if root else None


def runs_on(machine: Machine, layout: Layout) -> bool:
    """Whether the running system is the new one that this layout describes."""
    root = machine.mount_at("/")
    if root is None or root.source.partition("/")[0] != layout.root_pool.name:
        return False
    # A rescue system can have its own root on a pool of the same name.
    pools = (pool for pool in machine.zfs.imported if pool.name == layout.root_pool.name)
    members = [member for pool in pools for member in pool.members]
    return any(is_member(machine, m, disk, "rpool") for m in members for disk in layout.disks)


def is_member(machine: Machine, member: Member, disk: TargetDisk, role: PoolRole) -> bool:
    guid = disk.partition(role).guid
    holders = (device for _, device in machine.devices() if device.partition_uuid == guid)
    # The path that a missing member last had is all that is left of it.
    return guid[:8] in member.path or any(
        device.answers_to(member.path) for holder in holders for device in holder.tree()
    )


def can_run_here(machine: Machine, job: Job) -> bool:
    """A conversion goes on as it began: on the old system, or on any but the old and the new."""
    is_source = root_uuid(machine) == job.origin.source_uuid
    if job.origin.rescue is None:
        return is_source
    root = machine.mount_at("/")
    is_sibling = root is not None and root.subtree.strip("/") != job.origin.rescue.subvolume
    return (not is_source or is_sibling) and not runs_on(machine, job.layout)


def partitioned_disk(disks: tuple[Disk, ...], target: TargetDisk) -> Disk | None:
    """The disk that carries this run's partition GUIDs."""
    guids = {partition.guid for partition in target.partitions}
    found = [d for d in disks if guids <= {child.partition_uuid for child in d.children}]
    if len(found) > 1:
        names = " and ".join(disk.path for disk in found)
        raise Refused(f"{names} both carry this run's partitions. Detach the clone, then resume.")
    return found[0] if found else None


def disk_with_table(disks: tuple[Disk, ...], target: TargetDisk, *ids: str | None) -> Disk:
    """A disk that keeps its partition table, and so is known by the id of that."""
    found = [d for d in disks if d.table_uuid and d.table_uuid in ids]
    # A provider may have enlarged it since.
    found = [d for d in found if (d.serial, d.wwn) == (target.serial, target.wwn)]
    if len(found) != 1:
        cause = "cannot be told apart from another" if found else "is gone, or has a new table"
        raise Refused(f"The disk ({target.description}) {cause}, so it is not changed.")
    return found[0]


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
