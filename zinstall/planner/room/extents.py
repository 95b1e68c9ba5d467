"""The stretches of a disk that no partition takes."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.sizes import MIB
from zinstall.planner.storage.partitions import usable_end


class Extent(NamedTuple):
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def holds(self, position: int) -> bool:
        return self.start <= position < self.end


def rounded_up(size: int) -> int:
    return -(-size // MIB) * MIB


def rounded_down(size: int) -> int:
    return size // MIB * MIB


def extent_of(part: BlockDevice) -> Extent:
    return Extent(part.start, part.start + part.size)


def free_extents(disk: Disk, without: Iterable[BlockDevice] = ()) -> list[Extent]:
    """In whole MiB, as they are once the partitions `without` are gone."""
    gone = {part.path for part in without}
    taken = [extent_of(part) for part in disk.partitions if part.path not in gone]
    starts = (MIB, *(max(rounded_up(extent.end), MIB) for extent in taken))
    ends = (*(rounded_down(extent.start) for extent in taken), disk.size)
    found = (Extent(a, min(b, usable_end(disk.size))) for a, b in zip(starts, ends, strict=True))
    return [extent for extent in found if extent.size > 0]


def extent_at(extents: Iterable[Extent], position: int) -> Extent | None:
    return next((extent for extent in extents if extent.holds(position)), None)


def unused_numbers(taken: Collection[int]) -> Iterator[int]:
    return (number for number in itertools.count(1) if number not in taken)


def final_extent(free: Collection[Extent], own: Extent) -> Extent:
    """The most that zinstall's partitions can come to have. `free` counts their room as free.

    A pool grows only at its end. To gain what lies elsewhere it is mirrored there, so that has to
    hold all of `own` while `own` is still in use.
    """
    home = extent_at(free, own.start) or own
    reachable = [
        extent
        for extent in free
        if (own.start - extent.start if extent == home else extent.size) >= own.size
    ]
    staying = Extent(own.start, max(home.end, own.end))
    return max((staying, *reachable), key=lambda extent: extent.size)
