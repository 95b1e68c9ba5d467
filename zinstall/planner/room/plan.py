"""Where the new system goes on a disk that keeps its other partitions."""

import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zinstall.model.answers import Target
from zinstall.model.disk import EFI_TYPES, BlockDevice, Disk
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.layout import LABEL_PREFIX, Role, TargetDisk
from zinstall.model.machine import Machine
from zinstall.model.plan import Selection
from zinstall.model.room import Picture, Place, Room, Shrink
from zinstall.model.sizes import MIB
from zinstall.model.text import size_text, some_of
from zinstall.planner.room import pictures
from zinstall.planner.room.checks import risk_findings
from zinstall.planner.room.extents import (
    Extent,
    extent_at,
    extent_of,
    final_extent,
    free_extents,
    rounded_down,
    rounded_up,
)
from zinstall.planner.room.old_system import (
    firmware_partitions,
    old_partitions,
    only,
    partition_obstacles,
)
from zinstall.planner.room.shrinking import Shrinkable, shrinkable
from zinstall.planner.source.old_storage import OldStorage, treated
from zinstall.planner.storage import disks
from zinstall.planner.storage.partitions import (
    SMALLEST_ROOT_POOL,
    fixed_sizes,
    in_a_row,
    usable_space,
)
from zinstall.planner.storage.topology import target_disk

# The lower ones are kept for the ordinary layout, which a reclaim leads to.
_FIRST_NUMBER, _LAST_NUMBER = 6, 128
_COMFORTABLE = 0.7


class Placed(NamedTuple):
    """The new system on its disks."""

    present: tuple[Disk, ...]
    erased: tuple[Disk, ...]
    """The same, with only the partitions that are erased."""
    planned: tuple[TargetDisk, ...]
    room: Room | None = None
    findings: tuple[Finding, ...] = ()
    pictures: tuple[Picture, ...] = ()


class _Found(NamedTuple):
    extent: Extent
    erased: Sequence[BlockDevice] = ()
    shrink: Shrink | None = None
    findings: Sequence[Finding] = ()


def plan_room(
    machine: Machine, disk: Disk, wanted: Target, selection: Selection, swap: int, seed: str
) -> Placed | Finding:
    sizes = fixed_sizes(machine.boot_used, swap)
    survey = _Survey(machine, disk, selection, sum(sizes.values()))
    found = survey.shrunk() if wanted.space == "shrink" else survey.unallocated(wanted)
    if isinstance(found, Finding):
        return found
    extent, numbers = found.extent, _free_numbers(disk)
    # The BIOS partition comes with the reclaim. Until then the boot code is the old system's.
    own: dict[Role, int] = {role: size for role, size in sizes.items() if role != "bios"}
    own["rpool"] = extent.size - survey.fixed
    if len(numbers) < len(own):
        message = f"{disk.path} has too few unused partition numbers after its EFI partition's."
        return blocker("no-room", message, "Use a spare disk.")
    partitions = in_a_row(own, extent.start + MIB, numbers, seed)
    erased = only(disk, found.erased)
    target = target_disk(erased, partitions).but(is_shared=True)
    room = Room(
        table_uuid=disk.table_uuid or "",
        gpt_uuid=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{seed}/gpt"))
        if disk.table == "dos"
        else None,
        erased=tuple(map(Place.of, found.erased)),
        shrink=found.shrink,
        has_backup=wanted.has_backup,
    )
    final = final_extent(free_extents(disk, (*survey.old, *found.erased)), extent)
    findings = (
        *risk_findings(machine, disk),
        *found.findings,
        *_outlook(disk, room, survey.old, final.size - extent.size),
    )
    drawn = pictures.of_conversion(disk, target, room, survey.old, final)
    return Placed((disk,), (erased,), (target,), room, findings, drawn)


def _free_numbers(disk: Disk) -> list[int]:
    """Firmware without entries starts the first EFI partition, which has to stay the old one."""
    taken = {child.partition_number for child in disk.children}
    efi = (part.partition_number for part in disk.partitions if part.partition_type in EFI_TYPES)
    first = max(max(efi, default=0) + 1, _FIRST_NUMBER)
    return [number for number in range(first, _LAST_NUMBER + 1) if number not in taken]


def copied_bytes(machine: Machine, selection: Selection) -> int:
    copied = filter(None, map(machine.mount_at, treated(selection.mounts, "copy")))
    return sum({mount.number or mount.target: mount.used or 0 for mount in copied}.values())


def _half(around: Extent, end: int) -> int:
    """From here to `end` is no more than what lies before it, so the pools can move there."""
    return rounded_up((around.start + end) // 2)


class _Survey:
    def __init__(self, machine: Machine, disk: Disk, selection: Selection, fixed: int) -> None:
        self._machine, self._disk, self.fixed = machine, disk, fixed
        self._least, self._used = fixed + SMALLEST_ROOT_POOL, copied_bytes(machine, selection)
        self._copied = treated(selection.mounts, "copy")
        stacks = (disks.stack_under(machine, place) for place in self._copied)
        uuids = {device.uuid for stack in stacks for device in stack if device.uuid}
        self.old = old_partitions(disk, uuids, OldStorage(machine, selection.mounts).retired)
        # An EFI partition outlasts the reclaim if it has others' files, so no move may need it.
        self._sure_to_go, for_firmware = tuple(self.old), firmware_partitions(disk)
        if self.old and all(part in (*self.old, *for_firmware) for part in disk.partitions):
            self.old += for_firmware

    def unallocated(self, wanted: Target) -> _Found | Finding:
        disk, named = self._disk, self._named(wanted.partitions)
        if isinstance(named, Finding):
            return named
        free = free_extents(disk, named)
        extent = max(free, key=lambda each: each.size, default=Extent(0, 0))
        if named:
            first, last = extent_of(named[0]), extent_of(named[-1])
            span = Extent(max(rounded_up(first.start), MIB), rounded_down(last.end))
            if any(p not in named for p in disk.partitions if first.start < p.start < last.start):
                message = "The partitions in target.partitions do not lie next to each other."
                return blocker("partitions", message, "A pool takes one stretch of the disk.")
            around = extent_at(free, span.start) or Extent(0, 0)
            extent = around if wanted.space else Extent(span.start, min(span.end, around.end))
        if extent.size < self._least:
            what = "partitions have" if named else "largest unallocated space has"
            return blocker(
                "no-room",
                f"On {disk.path}, the {what} {size_text(max(extent.size, 0))}, where "
                f"{size_text(self._least)} is the least.",
                'Name partitions to erase, choose less swap, or set target.space to "shrink".',
            )
        return _Found(extent, named) if named else self._leaving_a_way(extent)

    def _leaving_a_way(self, extent: Extent) -> _Found:
        """A pool that takes more than half would never gain the old system's room before it."""
        around = extent_at(free_extents(self._disk, self._sure_to_go), extent.start) or extent
        half = Extent(_half(around, extent.end), extent.end)
        room = usable_space(half.size - self.fixed)
        is_enough = half.size >= self._least and self._used < room * _COMFORTABLE
        if around.start == extent.start or half.size >= extent.size or not is_enough:
            return _Found(extent)
        message = (
            f"{size_text(extent.size - half.size)} stays unallocated for now, so that the pools "
            "can move to the old system's place later."
        )
        return _Found(half, findings=[note("room-kept", message)])

    def _named(self, names: Sequence[str]) -> list[BlockDevice] | Finding:
        disk, advice = self._disk, "`lsblk` lists its partitions."
        for name in names:
            part = next((part for part in disk.partitions if part.answers_to(name)), None)
            if part is None:
                return blocker("partitions", f"{name} is no partition of {disk.path}.", advice)
            reasons = partition_obstacles(self._machine, disk, [part], is_old_system=False)
            reasons += ["holds boot loaders"] * (part in firmware_partitions(disk))
            if reasons:
                message = f"{name} cannot be erased: it {' and '.join(reasons)}."
                return blocker("partitions", message, advice)
        return [part for part in disk.partitions if any(map(part.answers_to, names))]

    def shrunk(self) -> _Found | Finding:
        machine, disk = self._machine, self._disk
        mounts = {m.number: m for m in filter(None, map(machine.mount_at, self._copied[::-1]))}
        here = [m for m in mounts.values() if any(d is disk for d, _ in machine.devices_of(m))]
        if not here:
            message = f"{disk.path} holds no part of the system, so there is nothing to shrink."
            return blocker("no-shrink", message, "Use its unallocated space, or its partitions.")
        judged = {mount.target: shrinkable(machine, disk, mount) for mount in here}
        options = [self._cut(each) for each in judged.values() if isinstance(each, Shrinkable)]
        if usable := [found for found in options if found.extent.size >= self._least]:
            return max(usable, key=lambda found: (not found.findings, found.extent.size))
        causes = [f"{at} {cause}" for at, cause in judged.items() if isinstance(cause, str)]
        if causes:
            advice = "Use a spare disk, or unallocated space."
            return blocker("no-shrink", f"No room can be made: {some_of(causes)}.", advice)
        most = max(found.extent.size for found in options)
        return blocker(
            "no-room",
            f"{disk.path} is too small to hold two systems: the new one would get "
            f"{size_text(max(most, 0))}, where {size_text(self._least)} is the least.",
            "Choose less swap, or use a spare disk.",
        )

    def _cut(self, source: Shrinkable) -> _Found:
        disk, part = self._disk, source.partition
        inside = rounded_up(part.start) + MIB
        behind = extent_at(free_extents(disk, [part]), inside)
        around = extent_at(free_extents(disk, (part, *self._sure_to_go)), inside)
        if behind is None or around is None:
            return _Found(Extent(0, 0))
        half = max(_half(around, behind.end), inside)
        # It has to shrink by something, or the unallocated space behind it would have done.
        cut = min(max(half, source.least_end), rounded_down(part.start + part.size) - MIB)
        if (lacking := max(self._least - (behind.end - cut), source.least_end - cut)) <= 0:
            return _Found(Extent(cut, behind.end), shrink=source.ending_at(cut))
        too_full = blocker(
            "too-full",
            f"{source.mount.target} is too full to give up room for a second system.",
            f"Free at least {size_text(lacking)} there. `zinstall plan --scan` and the wizard's "
            "review say whether the files then fit twice, and name the largest folders.",
        )
        return _Found(Extent(half, behind.end), findings=[too_full])


def _outlook(disk: Disk, room: Room, old: Sequence[BlockDevice], gain: int) -> Iterator[Finding]:
    given_up = room.shrink.partition.size - room.shrink.partition_size if room.shrink else 0
    if old and gain < (sum(part.size for part in old) - given_up) // 2:
        yield warning(
            "no-reclaim",
            "The pool can never gain the old system's room, which is too small to hold it "
            "meanwhile, and does not lie behind it.",
            "`zinstall reclaim` then only removes the old system.",
        )
    elif old:
        message = f"After the commit, `zinstall reclaim` gives the pool {size_text(gain)} more."
        yield note("reclaim", message)
    if room.shrink and room.shrink.boot_area:
        message = f"{room.shrink.mount} shrinks during a reboot, which the run asks for."
        yield note("shrink-reboot", message, "`zinstall resume` goes on afterwards.")
    if room.gpt_uuid:
        yield warning(
            "becomes-gpt",
            f"{disk.path} gets a GPT in place of its MBR, and keeps that after an abort.",
            "A few old BIOSes do not start such a disk. Have a rescue stick at hand.",
        )
    own = (
        part for part in disk.partitions if (part.partition_label or "").startswith(LABEL_PREFIX)
    )
    if left := [part.path for part in own if Place.of(part) not in room.erased]:
        message = f"An earlier conversion has left {some_of(left)}, and a disk can hold only one."
        yield blocker("earlier-conversion", message, "Use another disk, or delete those.")
