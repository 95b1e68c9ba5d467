"""Verification, folder by folder: tells faults in the copy from later changes to the source."""

import os
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IFDIR, S_IFREG

from zinstall.transfer.compare import differences
from zinstall.transfer.entry import Entry, read_entry
from zinstall.transfer.inventory import Inventory, Row
from zinstall.transfer.links import Link, identity
from zinstall.transfer.listing import (
    ITSELF,
    VANISHED,
    Folder,
    Listing,
    SourceAndTarget,
    child,
    next_folders,
    settled_folders,
    take_turn,
    unpack,
)
from zinstall.transfer.record import (
    ASTRAY,
    CHANGED,
    DOUBTED,
    FILLED,
    MAPPED,
    UNCHECKED,
    WATCHED,
    Record,
)
from zinstall.transfer.stalls import Pulse
from zinstall.transfer.walk import Pair, walk


@dataclass(frozen=True)
class Inspection:
    sides: SourceAndTarget
    content: bool
    inventory: Path | None
    has_history: bool
    trusts_marks: bool
    keeps_marks: bool
    only: Container[bytes] | None = None
    """The folders to look at, if nothing can have changed in the others."""


@dataclass
class Observations:
    entries: int = 0
    compared: int = 0
    size: int = 0
    """Of the contents that were read."""
    faults: list[tuple[bytes, list[str]]] = field(default_factory=list)
    left_behind: list[bytes] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    records: list[Row] = field(default_factory=list)


class Inspector:
    def __init__(self, inspection: Inspection, inventory: Inventory, stop: Pulse) -> None:
        self._inspection, self._sides = inspection, inspection.sides
        self._inventory, self._stop = inventory, stop
        self._found = Observations()

    def turn(self, pending: list[Folder]) -> Observations:
        self._found = Observations()
        take_turn(pending, self._visit_due)
        self._stop.rest()
        return self._found

    def _visit_due(self, folder: Folder) -> list[Folder]:
        only, found = self._inspection.only, self._visit(folder)
        return found if only is None else [each for each in found if each.relative in only]

    def _visit(self, folder: Folder) -> list[Folder]:
        self._stop.at(folder.relative)
        try:
            listing = self._sides.read(folder)
        except VANISHED:
            self._only_in_target(folder.relative, is_recent=True)
            return []
        except OSError as error:
            self._unreadable(folder.relative, error.strerror)
            return []
        self._found.entries += len(listing.names)
        for name, cause in listing.errors.items():
            self._unreadable(child(folder.relative, name), cause)
        record = Record.of(listing)
        earlier = self._inventory.records(folder.relative, folder.part, listing.is_split)
        last, trusts = earlier.get(folder.part), self._inspection.trusts_marks and not folder.new
        if trusts and last == record and self._sides.may_skip(folder, listing):
            return settled_folders(folder, listing)
        trusts = trusts and self._sides.is_in_place(folder)
        marks = record.marks_after(list(earlier.values()))
        if not self._inspection.has_history:
            marks = bytearray(len(marks))
        is_absent, passed = folder.new, {}
        for name, source, mark in zip(listing.names, listing.stats, marks, strict=True):
            if mark or not trusts:
                pair = self._pair(child(folder.relative, name), in_target=not is_absent)
                content = self._inspection.content and not (trusts and mark == WATCHED)
                content |= bool(mark & ASTRAY)
                passed[name] = self._judge(pair, source, bool(mark & (CHANGED | MAPPED)), content)
                if name == ITSELF and not (pair.target and pair.target.kind == S_IFDIR):
                    is_absent, trusts = True, False
        target_parts = [] if is_absent else self._look_for_surplus(folder, listing)
        if last and self._inspection.keeps_marks:
            self._keep_marks(folder, listing, last, passed)
        return next_folders(folder, listing, Folder(folder.relative, is_absent), target_parts)

    def _pair(self, relative: bytes, in_target: bool) -> Pair:
        source_path, target_path = self._sides.source + relative, self._sides.target + relative
        source = target = None
        side = ""
        try:
            source, side = _entry(source_path), "in the target: "
            target = _entry(target_path) if in_target else None
        except OSError as error:
            return Pair(relative, source_path, target_path, source, None, f"{side}{error.strerror}")
        return Pair(relative, source_path, target_path, source, target)

    def _judge(
        self, pair: Pair, listed: os.stat_result, has_changed: bool, content: bool
    ) -> bool | None:
        """Whether the copy is right. None if the source has moved on."""
        source, target = pair.source, pair.target
        self._found.compared += 1
        self._stop.at(pair.relative)
        # Another file has come to this path since the listing.
        has_changed |= bool(
            self._inspection.has_history and source and source.inode != listed.st_ino
        )
        if pair.error or not has_changed:
            found = differences(pair, content, self._stop)
            if content and source and source.kind == S_IFREG:
                self._found.size += min(source.size, source.allocated)
            if not found or not (self._inspection.has_history and _has_moved_on(pair, listed)):
                if found:
                    self._found.faults.append((pair.relative, found))
                if source and target and source.kind == target.kind:
                    self._note_link(pair.relative, source, target)
                if target and target.kind == S_IFDIR and not (source and source.kind == S_IFDIR):
                    self._only_in_target(pair.relative, is_recent=False, itself=False)
                return not found
        if not (source and target and source.kind == target.kind == S_IFDIR):
            self._found.left_behind.append(pair.relative)
        return None

    def _note_link(self, relative: bytes, source: Entry, target: Entry) -> None:
        if source.is_hard_linked or target.is_hard_linked:
            identities = identity(*source.identity), identity(*target.identity)
            self._found.links.append(Link(relative, *identities))

    def _look_for_surplus(self, folder: Folder, listing: Listing) -> list[bytearray]:
        try:
            names, parts = self._sides.target_names(folder, listing)
        except OSError as error:
            self._unreadable(folder.relative, f"in the target: {error.strerror}")
            return []
        is_recent = bool(names) and self._has_changed(folder.relative)
        for name in names:
            self._only_in_target(child(folder.relative, name), is_recent)
        return parts

    def _has_changed(self, folder: bytes) -> bool:
        try:
            now = Record.of(Listing([ITSELF], [os.lstat(self._sides.source + folder)], [], [], {}))
        except OSError:
            return True
        return (
            now.marks_after(list(self._inventory.records(folder, 0, True).values()))[0] == CHANGED
        )

    def _only_in_target(self, relative: bytes, is_recent: bool, itself: bool = True) -> None:
        for pair in walk(self._sides.volume, self._stop, surplus=relative):
            if itself or pair.relative != relative:
                self._found.entries += 1
                if is_recent and self._inspection.has_history and not pair.error:
                    self._found.left_behind.append(pair.relative)
                else:
                    self._found.faults.append((pair.relative, differences(pair, False, self._stop)))

    def _unreadable(self, relative: bytes, cause: str | None) -> None:
        self._found.entries += 1
        self._found.faults.append((relative, [f"cannot be read: {cause}"]))

    def _keep_marks(
        self, folder: Folder, listing: Listing, last: Record, passed: dict[bytes, bool | None]
    ) -> None:
        """The stamps stay as the pass saw them. A fault makes the next pass look closely."""
        marks = bytearray(last.marks)
        unseen = 0 if self._inspection.trusts_marks else UNCHECKED
        for index, name in enumerate(unpack(last.names)):
            if passed.get(name):
                marks[index] &= ~(UNCHECKED | FILLED | ASTRAY)
            elif name in passed:
                marks[index] |= UNCHECKED if passed[name] is None else UNCHECKED | DOUBTED
            else:
                marks[index] |= unseen
        if marks != last.marks:
            row = (folder.relative, folder.part, False, *last._replace(marks=bytes(marks)))
            self._found.records.append(row)


def _entry(path: bytes) -> Entry | None:
    try:
        return read_entry(path)
    except VANISHED:
        return None


def _has_moved_on(pair: Pair, listed: os.stat_result) -> bool:
    try:
        return os.lstat(pair.source_path).st_ctime_ns != listed.st_ctime_ns
    except OSError as error:
        return isinstance(error, VANISHED)
