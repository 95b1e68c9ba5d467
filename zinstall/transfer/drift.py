"""What has been written in the source since the last pass. The target is not needed."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISFIFO, S_ISSOCK, S_ISVTX, S_IWOTH

from zinstall.model.transfer import Volume
from zinstall.system.threads import Stop
from zinstall.transfer.inventory import Inventory, inventory_path, pass_has_ended
from zinstall.transfer.listing import VANISHED, Listing, SourceAndTarget, child, unpack
from zinstall.transfer.record import CHANGED, MAPPED, Record

_SHARED = S_ISVTX | S_IWOTH


def written_since(
    volume: Volume,
    inventories: Path | None,
    began: float,
    matters: Callable[[str], bool],
    stop: Stop,
) -> Iterator[str]:
    """Files that are new, changed or gone. Without that pass's inventory, by the time it began."""
    sides, pending = SourceAndTarget(volume.but(target=volume.source)), [b""]
    has_inventory = inventories is not None and pass_has_ended(
        inventories, volume, source_only=True
    )
    path = inventory_path(inventories, volume) if inventories and has_inventory else None

    def shown(folder: bytes, name: bytes = b".") -> str:
        return volume.shown(os.fsdecode(child(folder, name)))

    with Inventory(path) as inventory:
        while pending:
            stop.check()
            if not matters(shown(folder := pending.pop())):
                continue
            try:
                listing = sides.read_whole(folder)
                names = (
                    _unlike(listing, list(inventory.records(folder, 0, False).values()))
                    if path
                    else _newer(listing, sides.source + folder, began)
                )
            except VANISHED:
                continue
            except OSError:
                yield shown(folder)  # nothing shows that it is unchanged
                continue
            yield from filter(matters, (shown(folder, name) for name in sorted(names)))
            pending += sorted((child(folder, name) for name in listing.folders), reverse=True)


def _holds_data(found: os.stat_result) -> bool:
    """Services make their sockets and pipes anew whenever they start."""
    return not S_ISSOCK(found.st_mode) and not S_ISFIFO(found.st_mode)


def _unlike(listing: Listing, earlier: list[Record]) -> set[bytes]:
    itself, *marks = Record.of(listing).marks_after(earlier)
    files = zip(listing.names[1:], listing.stats[1:], marks, strict=True)
    names = {name for name, file, mark in files if mark & (CHANGED | MAPPED) and _holds_data(file)}
    if itself & CHANGED:
        before = {name for last in earlier for name in (*unpack(last.names), *unpack(last.folders))}
        names |= before.difference(listing.names, listing.folders)
    return names


def _newer(listing: Listing, path: bytes, began: float) -> set[bytes]:
    """A folder that has changed while nothing in it has, stands for what was removed from it."""
    itself, *stats = listing.stats
    files = zip(listing.names[1:], stats, strict=True)
    if newer := {name: file for name, file in files if file.st_ctime >= began}:
        return {name for name, file in newer.items() if _holds_data(file)}
    # Each shutdown takes the services' own folders out of /var/tmp.
    is_temporary = itself.st_mode & _SHARED == _SHARED
    if is_temporary or min(itself.st_mtime, itself.st_ctime) < began:
        return set()
    folders = (os.lstat(os.path.join(path, name)) for name in listing.folders)
    return set() if any(folder.st_ctime >= began for folder in folders) else {listing.names[0]}
