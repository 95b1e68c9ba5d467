"""Decides, folder by folder, what a pass has to send, and clears the way for it."""

import errno
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from os.path import samestat
from stat import S_IRWXU, S_ISBLK, S_ISCHR, S_ISDIR, S_ISLNK, S_ISREG

from zinstall.system.confined import by_descriptor
from zinstall.transfer.clearing import (
    lift_flags,
    only_looks_current,
    remove,
    remove_surplus,
    would_alter_other_names,
)
from zinstall.transfer.content import has_holes, is_mostly_holes, look_alike
from zinstall.transfer.entry import attribute_names, read_flags
from zinstall.transfer.folders import open_folders
from zinstall.transfer.inventory import Inventory, Row
from zinstall.transfer.links import Link, identity_of
from zinstall.transfer.listing import (
    ITSELF,
    VANISHED,
    Folder,
    Listing,
    child,
    next_folders,
    settled_folders,
    take_turn,
    unpack,
)
from zinstall.transfer.record import (
    CHANGED,
    DOUBTED,
    FILLED,
    MAPPED,
    UNCHECKED,
    WATCHED,
    Record,
)
from zinstall.transfer.scan import NEVER, UNPROVEN, Scan
from zinstall.transfer.shards import Due, Parcel, parcels
from zinstall.transfer.stalls import Pulse

_FILES_PER_PULSE = 64


@dataclass
class Changes:
    entries: int = 0
    records: list[Row] = field(default_factory=list)
    gone: list[bytes] = field(default_factory=list)
    """Folders that have left the source."""
    touched: list[tuple[bytes, bool]] = field(default_factory=list)
    """Folders that the pass writes to, each with whether it has to make it."""
    parcels: list[Parcel] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    flagged: list[tuple[bytes, int]] = field(default_factory=list)
    errors: dict[bytes, str] = field(default_factory=dict)
    needs_flush: bool = False


@dataclass
class _Place:
    """The folder that is being looked at."""

    relative: bytes
    is_new: bool
    is_touched: bool = False
    vouched_from: int = 0
    new_files: list[Due] = field(default_factory=list)
    others: list[Due] = field(default_factory=list)


class Scanner:
    def __init__(self, scan: Scan, inventory: Inventory, stop: Pulse) -> None:
        self._scan, self._sides, self._inventory, self._stop = scan, scan.sides, inventory, stop
        self._found = Changes()

    def turn(self, pending: list[Folder]) -> Changes:
        self._found = Changes()
        take_turn(pending, self._visit)
        self._stop.rest()
        return self._found

    def _visit(self, folder: Folder) -> list[Folder]:
        self._stop.at(folder.relative)
        try:
            listing = self._sides.read(folder)
        except VANISHED:
            return []
        except OSError as error:
            return self._give_up(folder, error.strerror or "")
        self._found.entries += len(listing.names)
        for name, cause in listing.errors.items():
            self._found.errors[child(folder.relative, name)] = cause
        record = Record.of(listing)
        earlier = self._inventory.records(folder.relative, folder.part, listing.is_split)
        last, trusts = earlier.get(folder.part), self._scan.trusts_target and not folder.new
        if trusts and last == record and self._sides.may_skip(folder, listing):
            return settled_folders(folder, listing)
        if last and last.folders != record.folders:
            gone = set(unpack(last.folders)).difference(listing.folders)
            self._found.gone += [child(folder.relative, name) for name in gone]
        marks = record.marks_after(list(earlier.values()))
        place = _Place(folder.relative, folder.new, folder.new, folder.vouched_from)
        target_parts: list[bytearray] = []
        try:
            if not folder.part:
                marks[0] = self._look_at_folder(place, listing, marks[0])
            if not place.is_new:
                surplus, target_parts = self._sides.target_names(folder, listing)
                for name in surplus if self._scan.delete else ():
                    self._remove_surplus(place, name)
            self._look_at_files(place, listing, marks)
        except OSError as error:
            return self._give_up(folder, f"in the target: {error.strerror}")
        if not folder.part:
            marks[0] |= self._folder_marks(place, listing, marks)
        record = record._replace(marks=bytes(marks))
        if earlier != {folder.part: record}:
            self._found.records.append(
                (folder.relative, folder.part, not listing.is_split, *record)
            )
        if place.is_touched:
            self._pack(place, folder)
        learnt = Folder(place.relative, place.is_new, vouched_from=place.vouched_from)
        return next_folders(folder, listing, learnt, target_parts)

    def _give_up(self, folder: Folder, cause: str) -> list[Folder]:
        self._found.errors[folder.relative] = cause
        self._found.touched.append((folder.relative, False))
        return []

    def _pack(self, place: _Place, folder: Folder) -> None:
        relative, found = place.relative, self._found
        found.touched.append((relative, place.is_new))
        found.parcels += parcels(relative, "new", place.new_files)
        found.parcels += parcels(relative, "other", place.others)
        if place.is_new and not place.new_files:
            found.parcels.append(Parcel(relative, "new"))
        if place.is_new and not folder.new:
            found.touched.append((os.path.dirname(relative), False))

    def _look_at_folder(self, place: _Place, listing: Listing, mark: int) -> int:
        relative, source = place.relative, listing.stats[0]
        try:
            target = None if place.is_new else self._sides.copy.stat(relative)
        except FileNotFoundError:
            target = None
        if target and not S_ISDIR(target.st_mode):
            self._remove(place, relative)
            target = None
        if target is None:
            place.is_new = True
        else:
            place.vouched_from = self._scan.vouched_from(
                self._inventory, relative, target, place.vouched_from
            )
            mark |= DOUBTED * (place.vouched_from == NEVER)
        if target is None or not self._scan.is_current(relative, source, target, mark):
            place.is_touched = True
            mark = DOUBTED if source.st_ctime_ns >= self._scan.racy_from else 0
        elif not mark & WATCHED:
            return mark
        mark |= self._note_flags(relative, target)
        if target and place.is_touched:
            open_folders(self._sides, [relative])
        return mark

    def _folder_marks(self, place: _Place, listing: Listing, marks: bytearray) -> int:
        # Other parts, other volumes and links made elsewhere can all move its copy's mtime.
        is_watched = (
            listing.is_split
            or place.relative in self._sides.ruled
            or any(mark & WATCHED for mark in set(marks))
        )
        return WATCHED * is_watched | UNCHECKED * place.is_touched

    def _within_reach(
        self, folder: bytes, listing: Listing, marks: bytearray
    ) -> Iterator[tuple[int, bytes, os.stat_result]]:
        longest = self._sides.longest_name_in(folder)
        for index, (name, source) in enumerate(zip(listing.names, listing.stats, strict=True)):
            if len(name) <= longest:
                yield index, name, source
            elif name != ITSELF:
                self._found.errors[child(folder, name)] = os.strerror(errno.ENAMETOOLONG)
                marks[index] = UNCHECKED | DOUBTED

    def _look_at_files(self, place: _Place, listing: Listing, marks: bytearray) -> None:
        files = self._within_reach(place.relative, listing, marks)
        if place.is_new:
            prefix = self._sides.source + (place.relative and place.relative + b"/")
            for index, name, source in files:
                if not index % _FILES_PER_PULSE:
                    self._stop.check()
                if self._is_ordinary(prefix + name, source):
                    marks[index] = UNCHECKED | FILLED
                    place.new_files.append((name, source.st_size))
                elif name != ITSELF:
                    marks[index] = self._send(place, name, source, None, CHANGED)
            return
        with self._sides.copy.open(place.relative) as fd:
            lstat = partial(os.lstat, dir_fd=fd)
            for index, name, source in files:
                mark = marks[index]
                if name == ITSELF or (self._scan.trusts_target and not mark):
                    continue
                relative, target = child(place.relative, name), _lstat(lstat, name)
                if target and target.st_ctime_ns < place.vouched_from:
                    mark |= DOUBTED
                if not target or not self._scan.is_current(relative, source, target, mark):
                    marks[index] = self._send(place, name, source, target, mark)
                elif mark & WATCHED or target.st_nlink > 1:
                    if S_ISREG(source.st_mode):
                        self._note_flags(relative, None if samestat(source, target) else target)
                    if source.st_nlink > 1 or target.st_nlink > 1:
                        identities = identity_of(source), identity_of(target)
                        self._found.links.append(Link(relative, *identities, size=source.st_size))

    def _is_ordinary(self, path: bytes, source: os.stat_result) -> bool:
        """As nearly all files are. These need nothing of what `_send` looks into."""
        try:
            return (
                S_ISREG(source.st_mode)
                and source.st_nlink == 1
                and not has_holes(source)
                and source.st_ctime_ns < self._scan.racy_from
                and (source.st_dev, source.st_ino) not in self._scan.mapped
                and not read_flags(path)
            )
        except OSError:
            return False

    def _send(
        self,
        place: _Place,
        name: bytes,
        source: os.stat_result,
        target: os.stat_result | None,
        mark: int,
    ) -> int:
        """Returns the file's new mark."""
        relative, is_file = child(place.relative, name), S_ISREG(source.st_mode)
        place.is_touched = True
        self._stop.check()
        if (S_ISCHR(source.st_mode) or S_ISBLK(source.st_mode)) and os.geteuid() != 0:
            self._found.errors[relative] = "only root can make a device"  # rsync skips it silently
            return UNCHECKED | DOUBTED
        was_folder = target is not None and S_ISDIR(target.st_mode)  # which may stay in its way
        try:
            target = target and self._make_way(place, name, source, target, mark)
        except OSError as error:
            self._found.errors[relative] = f"in the target: {error.strerror}"
            return UNCHECKED | DOUBTED
        mark = UNCHECKED | (DOUBTED if source.st_ctime_ns >= self._scan.racy_from else 0)
        if is_file:
            mark |= self._note_flags(relative, None)
            if (source.st_dev, source.st_ino) in self._scan.mapped:
                mark |= MAPPED
        is_missing = is_file and not (target and look_alike(source, target))
        is_sparse = is_file and is_mostly_holes(source)
        size = source.st_blocks * 512 if is_sparse else source.st_size if is_file else 0
        is_linked = source.st_nlink > 1 or (target is not None and target.st_nlink > 1)
        if is_linked or is_sparse:
            identities = identity_of(source), identity_of(target) if target else None
            self._found.links.append(Link(relative, *identities, True, is_missing, size, is_sparse))
            return mark | WATCHED * is_linked
        is_new = not (target or was_folder) and (
            not has_holes(source)
            if is_file
            else S_ISLNK(source.st_mode) and not _has_attributes(self._sides.source + relative)
        )
        (place.new_files if is_new else place.others).append((name, size if is_missing else None))
        return mark | FILLED * is_new

    def _make_way(
        self, place: _Place, name: bytes, source: os.stat_result, target: os.stat_result, mark: int
    ) -> os.stat_result | None:
        """Returns the copy if it stays, for rsync to bring up to date."""
        relative = child(place.relative, name)
        original, copy = self._sides.source + relative, self._sides.target + relative
        self._sides.copy.stat(relative)  # fails if something is mounted on it
        if S_ISDIR(target.st_mode):
            if self._scan.delete:
                self._remove_surplus(place, name)
            return None
        if samestat(source, target):
            return target
        self._stop.at(relative)
        is_alike = S_ISREG(source.st_mode) and look_alike(source, target)
        is_unproven = mark & UNPROVEN or self._scan.is_disturbed(target)
        is_stale = is_alike and is_unproven and only_looks_current(original, copy, self._stop)
        if is_stale or (
            is_stale is not None
            and would_alter_other_names(self._sides, relative, target, self._stop)
        ):
            self._remove(place, relative)
            return None
        lift_flags(self._sides.copy, relative, target)
        if is_stale is None and source.st_size:
            # The copy may be the last readable one. Keep it, but have rsync try again and report.
            with self._sides.copy.open(relative, os.O_PATH) as fd:
                os.utime(by_descriptor(fd), ns=(0, target.st_mtime_ns - 10**9))
            self._found.needs_flush = True
        elif is_alike and source.st_gid != target.st_gid and os.geteuid() == 0:
            # rsync changes the group before the mode.
            self._sides.copy.chmod(relative, target.st_mode & S_IRWXU)
        return target

    def _note_flags(self, relative: bytes, target: os.stat_result | None) -> int:
        if target:
            lift_flags(self._sides.copy, relative, target)
        try:
            flags = read_flags(self._sides.source + relative)
        except VANISHED:
            return 0
        except OSError as error:
            self._found.errors[relative] = error.strerror or ""
            return DOUBTED
        if flags:
            self._found.flagged.append((relative, flags))
        return WATCHED if flags else 0

    def _remove(self, place: _Place, relative: bytes) -> None:
        remove(self._sides.copy, relative)
        place.is_touched = self._found.needs_flush = True

    def _remove_surplus(self, place: _Place, name: bytes) -> None:
        relative = child(place.relative, name)
        self._found.errors |= remove_surplus(self._sides, relative, self._stop)
        place.is_touched = self._found.needs_flush = True


def _lstat(lstat: Callable[[bytes], os.stat_result], name: bytes) -> os.stat_result | None:
    """A copy that cannot be looked at counts as missing, so the pass tries it and reports."""
    try:
        return lstat(name)
    except OSError:
        return None


def _has_attributes(path: bytes) -> bool:
    try:
        return bool(attribute_names(path))
    except OSError:
        return True
