"""A shared disk now, in between and at the end."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Literal

from zinstall.model.disk import BIOS_BOOT_TYPE, EFI_TYPES, BlockDevice, Disk
from zinstall.model.layout import Partition, TargetDisk
from zinstall.model.room import Picture, Room, Segment
from zinstall.model.text import printable, size_text
from zinstall.planner.room.extents import Extent
from zinstall.planner.storage.partitions import in_a_row, sizes_beside_root

BAR_WIDTH = 60
_LEAST_CELLS = 5
_NAMES = {
    "zfs_member": "ZFS",
    "crypto_LUKS": "LUKS",
    "LVM2_member": "LVM",
    "linux_raid_member": "md",
}
_Placed = tuple[int, Segment]


def short_name(device: BlockDevice) -> str:
    if device.partition_type in EFI_TYPES:
        return "EFI"
    return _NAMES.get(device.filesystem or "", printable(device.filesystem or "?"))


def _present(parts: Iterable[BlockDevice], old: Collection[BlockDevice]) -> Iterator[_Placed]:
    paths = {part.path for part in old}
    for part in (part for part in parts if part.partition_type != BIOS_BOOT_TYPE):
        kind: Literal["old", "kept"] = "old" if part.path in paths else "kept"
        yield part.start, Segment(name=short_name(part), size=part.size, kind=kind)


def _planned(partitions: Iterable[Partition]) -> Iterator[_Placed]:
    for part in (part for part in partitions if part.role != "bios"):
        name = "EFI" if part.role == "efi" else part.role
        yield part.start, Segment(name=name, size=part.size, kind="new")


def _picture(title: str, disk: Disk, *placed: _Placed) -> Picture:
    segments, reached = [], 0
    for start, segment in (*sorted(placed, key=lambda each: each[0]), (disk.size, None)):
        if start - reached > disk.size // 100:
            segments.append(Segment(name="free", size=start - reached, kind="free"))
        if segment:
            segments.append(segment)
            reached = start + segment.size
    return Picture(title=title, segments=tuple(segments))


def of_conversion(
    disk: Disk, target: TargetDisk, room: Room, old: Sequence[BlockDevice], final: Extent
) -> tuple[Picture, ...]:
    erased = [part for part in disk.partitions if any(at.is_at(part) for at in room.erased)]
    staying, shrink = [part for part in disk.partitions if part not in erased], room.shrink
    shrunk = (
        part.but(size=shrink.partition_size) if shrink and shrink.partition.is_at(part) else part
        for part in staying
    )
    now = _picture("now", disk, *_present(disk.partitions, (*old, *erased)))
    between = _picture("converted", disk, *_present(shrunk, old), *_planned(target.partitions))
    sizes = sizes_beside_root(target)
    sizes["rpool"] = final.size - sum(sizes.values())
    at_last = in_a_row(sizes, final.start, range(1, len(sizes) + 1), "")
    others = _present((part for part in staying if part not in old), ())
    return (now, between, *[_picture("reclaimed", disk, *others, *_planned(at_last))] * bool(old))


def of_reclaim(
    disk: Disk, going: Sequence[BlockDevice], before: TargetDisk, *later: TargetDisk
) -> tuple[Picture, ...]:
    """`later` has the partitions that the pools are mirrored onto, if any, and those at the end."""
    own = {partition.guid for partition in before.partitions}
    others = [part for part in disk.partitions if part.partition_uuid not in own]
    staying = [*_present((part for part in others if part not in going), ())]
    now = _picture("now", disk, *_present(others, going), *_planned(before.partitions))
    mirrored = (
        _picture("mirrored", disk, *staying, *_planned((*before.partitions, *front.partitions)))
        for front in later[:-1]
    )
    at_last = (partition for home in later[-1:] for partition in home.partitions)
    return now, *mirrored, _picture("after", disk, *staying, *_planned(at_last))


def _with_two_joined(segments: Sequence[Segment]) -> list[Segment]:
    """The smallest neighbours, of one kind if there are such, so that the large ones still show."""
    pairs = [(a.kind != b.kind, a.size + b.size) for a, b in pairwise(segments)]
    at = pairs.index(min(pairs))
    larger = max(segments[at : at + 2], key=lambda segment: segment.size)
    return [*segments[:at], larger.but(name="more", size=pairs[at][1]), *segments[at + 2 :]]


def cells(segments: Sequence[Segment]) -> list[tuple[str, Segment]]:
    """Each with its label. Sizes are to scale, except that a small part gets room for its name."""
    while len(segments) > BAR_WIDTH // (_LEAST_CELLS + 1):
        segments = _with_two_joined(segments)
    spare = BAR_WIDTH - (_LEAST_CELLS + 1) * len(segments)
    total = sum(segment.size for segment in segments) or 1
    widths = [_LEAST_CELLS + spare * segment.size // total for segment in segments]
    widths[widths.index(max(widths))] += BAR_WIDTH - len(segments) - sum(widths)

    def label(segment: Segment, width: int) -> str:
        forms = (segment.name[:width], f"{segment.name} {size_text(segment.size)}")
        return max((form for form in forms if len(form) <= width), key=len).center(width)

    return [(label(each, width), each) for each, width in zip(segments, widths, strict=True)]


def picture_line(picture: Picture) -> str:
    return f"{picture.title:10}|{'|'.join(label for label, _ in cells(picture.segments))}|"
