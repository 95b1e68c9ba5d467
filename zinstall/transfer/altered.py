"""What something other than the passes has done to a copy, and what its source was like then."""

import os
from collections.abc import Iterator
from stat import S_ISDIR

from zinstall.model.transfer import Volume
from zinstall.system.threads import Stop
from zinstall.transfer.inventory import Inventory
from zinstall.transfer.listing import ITSELF, VANISHED, SourceAndTarget, child, unpack
from zinstall.transfer.record import Stamp, stamp_of


def _copied_names(inventory: Inventory, folder: bytes) -> tuple[set[bytes], set[bytes]]:
    """Its files and its folders, as the last pass saw them."""
    records = inventory.records(folder, 0, False).values()
    files = {name for record in records for name in unpack(record.names)} - {ITSELF}
    return files, {name for record in records for name in unpack(record.folders)}


def altered_since(volume: Volume, inventory: Inventory, began: int, stop: Stop) -> Iterator[bytes]:
    """What was made, changed or removed in the target. A folder stands for all that is in it."""
    sides, pending = SourceAndTarget(volume.but(source=volume.target, left_out=())), [b""]
    while pending:
        stop.check()
        listing = sides.read_whole(folder := pending.pop())
        itself, *stats = listing.stats
        names = listing.names[1:]
        altered = {n for n, found in zip(names, stats, strict=True) if found.st_ctime_ns >= began}
        if itself.st_ctime_ns >= began:
            files, folders = _copied_names(inventory, folder)
            altered |= files.difference(names) | folders.symmetric_difference(listing.folders)
        yield from (child(folder, name) for name in altered)
        pending += (child(folder, name) for name in listing.folders if name not in altered)


def copied_stamps(inventory: Inventory, path: bytes) -> Iterator[tuple[bytes, Stamp | None]]:
    """Of this path in the source when it was copied, and of all that was below it."""
    if not (stamp := inventory.stamp(path, ITSELF)):
        yield path, inventory.stamp(*os.path.split(path))
        return
    yield path, stamp
    for name in set.union(*_copied_names(inventory, path)):
        yield from copied_stamps(inventory, child(path, name))


def copied_parents(inventory: Inventory, path: bytes) -> Iterator[tuple[bytes, Stamp]]:
    """With a ctime of 0, since only their identity counts."""
    while path := os.path.dirname(path):
        if stamp := inventory.stamp(path, ITSELF):
            yield path, (stamp[0], 0)


def is_as_stamped(path: str, stamp: Stamp | None) -> bool:
    try:
        found = os.lstat(path)
    except VANISHED:
        return stamp is None
    return stamp == stamp_of(found) or (S_ISDIR(found.st_mode) and stamp == (stamp_of(found)[0], 0))
