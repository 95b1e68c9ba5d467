"""What is remembered of one listing: each name's inode and ctime, and marks of what is owed."""

import os
from array import array
from typing import NamedTuple

from zinstall.transfer.listing import Listing, unpack

UNCHECKED = 1
"""Not verified since it was last sent."""
DOUBTED = 2
"""Its stamp proves nothing: it was too fresh, or the verification found a difference."""
MAPPED = 4
WATCHED = 8
"""Its copy can change without it: it has hard links or flags, or is a folder that holds such."""
FILLED = 16
"""It was written as a new file, which gets its mtime only once all else is right."""
CHANGED = 32
ASTRAY = 64
"""A folder above it may have been elsewhere when it was sent, so its copy may be another file's."""

_INT64 = 2**63 - 1
_STAMP_BYTES = 16

Stamp = tuple[int, int]


def stamp_of(found: os.stat_result) -> Stamp:
    return found.st_ino & _INT64, found.st_ctime_ns & _INT64


class Record(NamedTuple):
    names: bytes
    folders: bytes
    stamps: bytes
    marks: bytes

    @classmethod
    def of(cls, listing: Listing) -> "Record":
        stamps = [found.st_ino & _INT64 for found in listing.stats]
        stamps += [found.st_ctime_ns & _INT64 for found in listing.stats]
        return cls(
            b"/".join(listing.names),
            b"/".join(listing.folders),
            array("q", stamps).tobytes(),
            bytes(len(listing.names)),
        )

    def marks_after(self, earlier: list["Record"]) -> bytearray:
        """The marks that each name had, or `CHANGED` where its stamp is not the one it had."""
        if len(earlier) == 1 and earlier[0].names == self.names:
            last = earlier[0]
            if last.stamps == self.stamps:
                return bytearray(last.marks)
            pairs = zip(self._stamps(), last._stamps(), last.marks, strict=True)
            return bytearray([mark if now == then else CHANGED for now, then, mark in pairs])
        if not earlier:
            return bytearray([CHANGED]) * len(self.marks)
        marks = {
            key: mark
            for last in earlier
            for key, mark in zip(last._keys(), last.marks, strict=True)
        }
        return bytearray([marks.get(key, CHANGED) for key in self._keys()])

    def stamp(self, name: bytes) -> Stamp | None:
        names = [name] if self.names.startswith(name + b"/") else unpack(self.names)
        if name not in names:
            return None
        numbers, index = memoryview(self.stamps).cast("q"), names.index(name)
        return numbers[index], numbers[len(self.marks) + index]

    @property
    def is_whole(self) -> bool:
        count = self.names.count(b"/") + 1 if self.names else 0
        return (len(self.marks), len(self.stamps)) == (count, count * _STAMP_BYTES)

    def _stamps(self) -> list[Stamp]:
        numbers, count = array("q", self.stamps), len(self.marks)
        return list(zip(numbers[:count], numbers[count:], strict=True))

    def _keys(self) -> list[tuple[bytes, Stamp]]:
        return list(zip(unpack(self.names), self._stamps(), strict=True))
