"""One folder's names and their stamps: the unit in which trees are scanned and remembered."""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from stat import S_ISDIR
from typing import NamedTuple

from zinstall.model.transfer import EVERYTHING, Volume
from zinstall.system.confined import Root, by_descriptor
from zinstall.transfer.entry import read_entry

ITSELF = b"."
VANISHED = (FileNotFoundError, NotADirectoryError)
MOST_NAMES = 10_000
"""The files of a larger folder are read in parts, which share the work and bound the memory."""
TURN_SECONDS = 0.03
PATH_MAX = 4096
_PARTS = 128


class Folder(NamedTuple):
    relative: bytes
    new: bool = False
    """It is already known to be missing from the target."""
    part: int = 0
    names: bytes = b""
    target_names: bytes = b""
    is_settled: bool = False
    """Its parent is verified and unchanged, so its copy is where it was."""
    vouched_from: int = 0
    """The inventory says nothing of copies with an earlier ctime, here or in its parent."""


class Listing(NamedTuple):
    names: list[bytes]
    """`ITSELF` in part 0, then all that is not a folder."""
    stats: list[os.stat_result]
    folders: list[bytes]
    parts: list[bytearray]
    errors: dict[bytes, str]
    is_split: bool = False


def child(folder: bytes, name: bytes) -> bytes:
    return folder if name == ITSELF else folder + b"/" + name if folder else name


def unpack(names: bytes) -> list[bytes]:
    return names.rstrip(b"/").split(b"/") if names else []


def take_turn(pending: list[Folder], visit: Callable[[Folder], Iterable[Folder]]) -> None:
    deadline = time.monotonic() + TURN_SECONDS
    pending += visit(pending.pop())
    while pending and time.monotonic() < deadline:
        pending += visit(pending.pop())


class SourceAndTarget:
    """A volume's source and target, without the paths that its rules hide."""

    def __init__(self, volume: Volume) -> None:
        self.volume = volume
        self.original = Root(os.fsencode(volume.source))
        self.copy = Root(os.fsencode(volume.target), map(os.fsencode, volume.target_mounts))
        self.source, self.target = self.original.path, self.copy.path
        self._longest = PATH_MAX - 1 - max(len(self.source), len(self.target))
        self.source_identity = read_entry(self.source).identity
        self._emptied = EVERYTHING in volume.left_out
        self._untouched = _by_folder(volume.untouched)
        self._hidden = _by_folder((*volume.untouched, *volume.left_out))
        self.ruled = {b""}
        """The folders that lead to such a path."""
        for folder in self._hidden:
            while folder not in self.ruled:
                self.ruled.add(folder)
                folder = os.path.dirname(folder)

    def longest_name_in(self, folder: bytes) -> int:
        """A longer path could be written by way of its folder, but not verified or removed."""
        return self._longest - len(child(folder, b""))

    def is_in_place(self, folder: Folder) -> bool:
        """A folder keeps its own stamp when one above it is moved away and back."""
        return folder.is_settled or self.copy.has_folder(folder.relative)

    def may_skip(self, folder: Folder, listing: Listing) -> bool:
        """For a listing that is verified and unchanged."""
        if folder.part:
            # A subfolder that has gone was in no part's listing, but its copy is in this part.
            return not self.target_names(folder, listing)[0]
        return not listing.parts and self.is_in_place(folder)

    def read(self, folder: Folder) -> Listing:
        with self.original.open(folder.relative) as fd:
            listing = Listing([], [], [], [], {})
            if folder.part:
                names = unpack(folder.names)
            else:
                # First, so that whatever changes during the listing shows next time.
                listing.stats.append(os.fstat(fd))
                listing.names.append(ITSELF)
                names = [] if self._emptied else self._list(folder.relative, fd, listing)
            _add_stats(listing, names, partial(os.lstat, dir_fd=fd))
            return listing._replace(is_split=True) if folder.part or listing.parts else listing

    def read_whole(self, relative: bytes) -> Listing:
        """With all of its parts."""
        listing = self.read(Folder(relative))
        for number, names in enumerate(listing.parts, 1):
            part = self.read(Folder(relative, part=number, names=bytes(names)))
            listing.names.extend(part.names)
            listing.stats.extend(part.stats)
        return listing

    def _list(self, relative: bytes, fd: int, listing: Listing) -> list[bytes]:
        names: list[bytes] = []
        hidden = self._hidden.get(relative, ())
        with os.scandir(by_descriptor(fd)) as entries:
            while batch := list(islice(entries, MOST_NAMES)):
                for entry in batch:
                    if entry.name not in hidden:
                        is_folder = entry.is_dir(follow_symlinks=False)
                        (listing.folders if is_folder else names).append(entry.name)
                if len(names) > MOST_NAMES or listing.parts:
                    _deal(names, listing.parts)
                    names = []
        return names

    def target_names(self, folder: Folder, listing: Listing) -> tuple[list[bytes], list[bytearray]]:
        """Those that the source lacks, or those of each part if it has parts."""
        if folder.part:
            return list(
                set(unpack(folder.target_names)).difference(listing.names, listing.errors)
            ), []
        own = {*listing.names, *listing.folders, *listing.errors}
        own.update(self._untouched.get(folder.relative, ()))
        parts: list[bytearray] = []
        with self.copy.open(folder.relative) as fd, os.scandir(by_descriptor(fd)) as entries:
            others = (entry.name for entry in entries if entry.name not in own)
            if not listing.parts:
                return list(others), parts
            _deal(others, parts)
        return [], parts


def settled_folders(folder: Folder, listing: Listing) -> list[Folder]:
    return [Folder(child(folder.relative, name), is_settled=True) for name in listing.folders]


def next_folders(
    folder: Folder, listing: Listing, handed_down: Folder, target_parts: list[bytearray]
) -> list[Folder]:
    """`handed_down` holds what has been learnt of this folder's copy."""
    found = [Folder(child(folder.relative, name), *handed_down[1:]) for name in listing.folders]
    while listing.parts:
        part, names = len(listing.parts), bytes(listing.parts.pop())
        in_target = bytes(target_parts.pop()) if target_parts else b""
        found.append(handed_down._replace(part=part, names=names, target_names=in_target))
    return found


def _by_folder(paths: Iterable[str]) -> dict[bytes, set[bytes]]:
    names = defaultdict(set)
    for folder, name in map(os.path.split, map(os.fsencode, paths)):
        names[folder].add(name)
    return dict(names)


def _deal(names: Iterable[bytes], parts: list[bytearray]) -> None:
    """By name, so that a file is in the same part on both sides and in every pass."""
    parts += [bytearray() for _ in range(_PARTS - len(parts))]
    for name in names:
        parts[zlib.crc32(name) % _PARTS] += name + b"/"


def _add_stats(
    listing: Listing, names: list[bytes], lstat: Callable[[bytes], os.stat_result]
) -> None:
    for name in names:
        try:
            found = lstat(name)
        except VANISHED:
            continue
        except OSError as error:
            listing.errors[name] = os.strerror(error.errno or 0)
            continue
        if not S_ISDIR(found.st_mode):  # else it has just been replaced
            listing.names.append(name)
            listing.stats.append(found)
