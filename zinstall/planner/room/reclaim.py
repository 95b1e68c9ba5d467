"""Removing the old system from a disk, and giving its room to the pools where they are on it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from zinstall.model.disk import BIOS_BOOT_TYPE, BlockDevice, Disk
from zinstall.model.finding import Finding, blocker, gravest_first, note, warning
from zinstall.model.job import ReclaimJob
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Selection
from zinstall.model.room import Place, Reclaiming
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import size_text, some_of
from zinstall.planner.room import pictures
from zinstall.planner.room.checks import risk_findings
from zinstall.planner.room.converted import refusal, sound_members
from zinstall.planner.room.extents import (
    Extent,
    extent_at,
    final_extent,
    free_extents,
    unused_numbers,
)
from zinstall.planner.room.old_system import (
    firmware_partitions,
    old_partitions,
    only,
    partition_obstacles,
)
from zinstall.planner.source.dependent_keys import erased_key_findings
from zinstall.planner.storage import disks
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.planner.storage.partitions import in_a_row, room_taken, sizes_beside_root
from zinstall.planner.storage.topology import find_disk, target_disk


class EfiUse(NamedTuple):
    """Whose loaders an EFI partition has."""

    old_system: bool
    others: bool


def plan_reclaim(
    machine: Machine, system: SystemRecord, name: str, efi_use: Mapping[str, EfiUse], run_id: str
) -> Plan:
    """`efi_use` is by the paths of the disk's EFI partitions."""
    members, disk = sound_members(machine, system), find_disk(machine, name)
    if isinstance(members, Finding):
        return refusal(members)
    if isinstance(disk, Finding):
        return refusal(disk)
    layout = system.layout.but(firmware=machine.firmware)
    own = next((each for each in layout.disks if partitioned_disk((disk,), each)), None)
    going, staying = _sorted_out(disk, system, own, efi_use)
    is_bare = any(d.uuid in system.old_uuids for d in disk.tree()) and not disk.partitions
    erased = disk if is_bare or not (staying or own) else only(disk, going)
    before = target_disk(erased, own.partitions if own else ()).but(is_shared=erased is not disk)
    home = own and _final_disk(disk, before, going, bool(staying), layout, run_id)
    if not (
        going or is_bare or (own and home and home.partition("rpool") != own.partition("rpool"))
    ):
        message = f"{disk.path} holds nothing of the system from before the conversion."
        return refusal(blocker("no-old-system", message, "There is nothing to reclaim."))
    if reasons := partition_obstacles(machine, disk, erased.children, is_old_system=True):
        message = f"The old system on {disk.path} cannot go: it {' and '.join(reasons)}."
        return refusal(blocker("disk-unusable", message, "Free it, and try again."))
    moves = own and home and home.partition("efi") != own.partition("efi")
    # The BIOS partition has no files, and may have the image that the machine starts from.
    with_files = (part for part in going if part.partition_type != BIOS_BOOT_TYPE)
    in_clear = [
        part for part in with_files if layout.encrypted and part.filesystem != "crypto_LUKS"
    ]
    was_encrypted = any(part.filesystem == "crypto_LUKS" for part in going)
    with_loaders = (p for p in disk.partitions if efi_use.get(p.path, (False,))[0])
    job = ReclaimJob(
        layout=layout.with_disk(own, home) if own and home else layout,
        origin=system.origin.but(rescue=None),
        boot_id=machine.boot_id,
        position=layout.disks.index(own) if own else None,
        reclaiming=Reclaiming(
            disk=before,
            table_uuid=disk.table_uuid,
            going=tuple(map(Place.of, going)),
            overwritten=tuple(map(Place.of, in_clear)),
            overwrites_disk=is_bare and layout.encrypted and disk.filesystem != "crypto_LUKS",
            overwrites_tail=bool(own) and layout.encrypted and not was_encrypted,
            old_efi=tuple(p.partition_uuid or "" for p in with_loaders if disk.table == "gpt"),
            members={role: m.guid for role, m in members[own].items()} if own and moves else {},
        ),
    )
    findings = [
        *erased_key_findings(machine, erased),
        *(risk_findings(machine, disk) if own else ()),
        *_findings(job, disk, going, staying),
    ]
    later = [front_of(job)] * job.moves + [home] if home else []
    return Plan(
        findings=gravest_first(findings),
        selection=Selection(),
        job=job,
        erased=(disk,),
        pictures=pictures.of_reclaim(disk, going, before, *later),
        kernels=tuple(kernel.version for kernel in machine.kernels),
    )


def front_of(job: ReclaimJob) -> TargetDisk:
    """The partitions that the pools move to, before the root pool grows."""
    assert job.home
    return job.home.with_root_size(job.reclaiming.disk.partition("rpool").size)


def _sorted_out(
    disk: Disk, system: SystemRecord, own: TargetDisk | None, efi_use: Mapping[str, EfiUse]
) -> tuple[list[BlockDevice], list[BlockDevice]]:
    """The partitions that go, and those of others that stay."""
    guids = {partition.guid for partition in own.partitions} if own else set()
    parts = [part for part in disk.partitions if part.partition_uuid not in guids]
    old = [p for p in old_partitions(disk, system.old_uuids, system.origin.retired) if p in parts]
    for_firmware = firmware_partitions(disk) if old else []
    is_alone = all(part in (*old, *for_firmware) for part in parts)
    for part in (part for part in for_firmware if part not in old):
        use = efi_use.get(part.path, EfiUse(old_system=False, others=True))
        is_its_own = (is_alone or use.old_system) and not use.others
        is_replaced = is_alone or (own and system.layout.firmware == "bios")
        if is_replaced if part.partition_type == BIOS_BOOT_TYPE else is_its_own:
            old.append(part)
    return [part for part in parts if part in old], [part for part in parts if part not in old]


def _final_disk(
    disk: Disk,
    before: TargetDisk,
    going: Sequence[BlockDevice],
    others_stay: bool,
    layout: Layout,
    seed: str,
) -> TargetDisk:
    guids = {partition.guid for partition in before.partitions}
    free = free_extents(disk, [*going, *(p for p in disk.partitions if p.partition_uuid in guids)])
    end = before.partition("rpool").end
    present = Extent(end - room_taken(before), end)
    final = final_extent(free, present)
    sizes = sizes_beside_root(before)
    sizes["rpool"] = final.size - sum(sizes.values())
    taken = {child.partition_number for child in disk.children if child not in going}
    partitions = in_a_row(sizes, final.start, unused_numbers(taken), seed)
    if others_stay and layout.firmware == "uefi":
        partitions = partitions[1:]
    if final.start == present.start:
        is_free = extent_at(free, present.start) and not before.owns_boot_code
        bios = (partition for partition in partitions if partition.role == "bios" and is_free)
        partitions = (*bios, *before.with_root_size(sizes["rpool"]).partitions)
    home = before.but(partitions=partitions, signatures=())
    return home.but(is_shared=others_stay or not home.owns_boot_code)


def _findings(
    job: ReclaimJob, disk: Disk, going: Sequence[BlockDevice], staying: Sequence[BlockDevice]
) -> Iterator[Finding]:
    def listed(parts: Sequence[BlockDevice]) -> str:
        return some_of([f"{part.path} ({disks.content(part)})" for part in parts], 12)

    if going or job.reclaiming.takes_all:
        message = f"The old system is erased: {listed(going or [disk])}."
        yield warning("old-system", message, "After that, there is no going back to it.")
    if staying:
        yield note("staying", f"These stay as they are: {listed(staying)}.")
    if job.reclaiming.overwritten:
        size = size_text(sum(place.size for place in job.reclaiming.overwritten))
        message = f"{size} is overwritten, since it holds in the clear what the pool encrypts."
        yield note("overwriting", message)
    if job.moves and job.layout.luks:
        message = "The pool gets a new LUKS volume, which the saved states cannot open."
        yield warning("states-outgrown", message, "They keep their files, but no longer boot.")
    if job.home:
        now, then = (each.partition("rpool").size for each in (job.reclaiming.disk, job.home))
        if then > now:
            yield note("growth", f"The root pool grows from {size_text(now)} to {size_text(then)}.")
        else:
            message = "The pool cannot gain that room, which is too small to hold it meanwhile."
            yield warning("no-growth", message, "It stays unallocated.")
    elif job.layout.firmware == "bios":
        message = f"The BIOS will no longer find GRUB on {disk.path}."
        yield warning("bios-order", message, "In its set-up, put the new disk first.")
