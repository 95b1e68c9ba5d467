"""What a scan knows of earlier passes, and so which copies it may take as current."""

import os
from dataclasses import dataclass
from functools import cached_property
from stat import S_ISDIR, S_ISLNK

from zinstall.system.open_files import FileKey
from zinstall.transfer.entry import read_attributes
from zinstall.transfer.inventory import Inventory, PassState
from zinstall.transfer.listing import SourceAndTarget
from zinstall.transfer.record import ASTRAY, CHANGED, DOUBTED, FILLED, MAPPED, stamp_of

UNPROVEN = CHANGED | DOUBTED | MAPPED | ASTRAY
NEVER = 2**63


@dataclass(frozen=True)
class Scan:
    sides: SourceAndTarget
    delete: bool
    mapped: set[FileKey]
    racy_from: int
    last: PassState
    now: PassState
    kept_writes: bool
    """Whether all that a pass which was cut short wrote is either whole or missing."""

    @cached_property
    def trusts_target(self) -> bool:
        """Whether what was verified, and has not changed in the source, needs no look at all."""
        return bool(self.now.is_held_since(self.last) and self.last.ended and self.last.compared)

    @cached_property
    def last_write(self) -> int | None:
        return self.last.ended or self.last.stopped

    @cached_property
    def trusts_ctimes(self) -> bool:
        """Whether a copy's ctime shows that nothing else has touched it."""
        return self.last_write is not None and self.now.has_clock_of(self.last)

    def vouched_from(
        self, inventory: Inventory, relative: bytes, target: os.stat_result, above: int
    ) -> int:
        """Another disk, an older state or another folder can have taken the copy's place."""
        if self.trusts_target:
            return 0
        if (known := inventory.copy_of(relative)) is None:
            return NEVER
        if known.stamp:
            return 0 if known.stamp == stamp_of(target) else NEVER
        is_in_place = above != NEVER and not self.is_disturbed(target)
        return known.since if is_in_place and self.kept_writes else NEVER

    def is_current(
        self, relative: bytes, source: os.stat_result, target: os.stat_result, mark: int
    ) -> bool:
        if (
            mark & UNPROVEN
            or source.st_mtime_ns != target.st_mtime_ns
            or source.st_mode != target.st_mode
            or source.st_uid != target.st_uid
            or source.st_gid != target.st_gid
            or source.st_rdev != target.st_rdev
            or (source.st_size != target.st_size and not S_ISDIR(source.st_mode))
            or self.is_disturbed(target)
        ):
            return False
        if self.trusts_ctimes and (self.last.clean or mark & FILLED):
            return True
        original, copy = self.sides.source + relative, self.sides.target + relative
        try:
            return read_attributes(original) == read_attributes(copy) and (
                not S_ISLNK(source.st_mode) or os.readlink(original) == os.readlink(copy)
            )
        except OSError:
            return False

    def is_disturbed(self, target: os.stat_result) -> bool:
        return self.last_write is not None and target.st_ctime_ns > self.last_write
