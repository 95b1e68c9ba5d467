"""Walks a volume's source and target side by side."""

import os
from collections.abc import Collection, Iterator
from stat import S_IFDIR
from typing import NamedTuple

from zinstall.model.transfer import EVERYTHING, Volume
from zinstall.system.confined import OTHER_MOUNT, Root
from zinstall.transfer.entry import Entry, read_entry
from zinstall.transfer.listing import VANISHED
from zinstall.transfer.stalls import Pulse


class Pair(NamedTuple):
    relative: bytes
    source_path: bytes
    target_path: bytes
    source: Entry | None
    target: Entry | None
    error: str | None = None
    """Why this path, or this directory's listing, could not be read."""


Step = tuple[bytes, bool, bool]
"""A path, and whether to look for it in the source and in the target."""


def walk(volume: Volume, pulse: Pulse, surplus: bytes | None = None) -> Iterator[Pair]:
    """Every path on either side, directories before their contents. Symlinks are not followed,
    and a mount that is no part of the target is an error.

    With `surplus`, only that path in the target and what lies below it.
    """
    mounts = Root(os.fsencode(volume.target), map(os.fsencode, volume.target_mounts)).mounts
    first = (b"", True, True) if surplus is None else (surplus, False, True)
    yield from walk_on(volume, pulse, [first], mounts)


def walk_on(
    volume: Volume, pulse: Pulse, pending: list[Step], mounts: Collection[int] = ()
) -> Iterator[Pair]:
    """Whenever it yields, `pending` holds all that is left, for another walk to take over."""
    source_root = os.fsencode(volume.source).rstrip(b"/") + b"/"
    target_root = os.fsencode(volume.target).rstrip(b"/") + b"/"
    left_out = set(map(os.fsencode, volume.left_out))
    untouched = set(map(os.fsencode, volume.untouched))
    emptied = EVERYTHING in volume.left_out
    while pending:
        relative, in_source, in_target = pending.pop()
        pulse.at(relative)
        source_path, target_path = source_root + relative, target_root + relative
        source, source_names, error = _look(source_path) if in_source else _NOTHING
        target, target_names, target_error = _look(target_path, mounts) if in_target else _NOTHING
        if target_error and not error:
            error = f"in the target: {target_error}"
        if (source_names or target_names) and not error:
            prefix = relative + b"/" if relative else b""
            for name in sorted(source_names | target_names, reverse=True):
                if (child := prefix + name) not in untouched:
                    wanted = name in source_names and child not in left_out and not emptied
                    pending.append((child, wanted, name in target_names))
        if source or target or error:
            yield Pair(relative, source_path, target_path, source, target, error)


Look = tuple[Entry | None, frozenset[bytes], str | None]
_NO_NAMES: frozenset[bytes] = frozenset()
_NOTHING: Look = (None, _NO_NAMES, None)


def _look(path: bytes, mounts: Collection[int] = ()) -> Look:
    entry = None
    try:
        entry = read_entry(path)
        if mounts and entry.mount not in mounts:
            return entry, _NO_NAMES, OTHER_MOUNT
        return entry, frozenset(os.listdir(path)) if entry.kind == S_IFDIR else _NO_NAMES, None
    except VANISHED:
        return _NOTHING
    except OSError as error:
        return entry, _NO_NAMES, error.strerror
