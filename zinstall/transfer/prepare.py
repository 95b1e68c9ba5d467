"""The scan before a pass: it clears the way, renews the inventory and shares out the work."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from zinstall.model.transfer import Volume
from zinstall.system.files import flush_filesystem
from zinstall.system.host import Host
from zinstall.system.load import Crew
from zinstall.system.mount_tree import MountTree
from zinstall.system.open_files import FileKey
from zinstall.system.spreading import Turn, spread
from zinstall.system.threads import Stop
from zinstall.transfer.changes import Changes, Scanner
from zinstall.transfer.clearing import remove
from zinstall.transfer.complaints import Outcome
from zinstall.transfer.folders import open_folders
from zinstall.transfer.inventory import (
    Inventory,
    PassState,
    add_records,
    adopt_draft,
    draft_path,
    file_time,
    forget_folders,
    new_draft,
    racy_from,
    read_standing,
    unsettle_folders,
)
from zinstall.transfer.links import Links
from zinstall.transfer.listing import Folder, SourceAndTarget
from zinstall.transfer.meter import Meter
from zinstall.transfer.motion import doubt_what_moved
from zinstall.transfer.scan import Scan
from zinstall.transfer.shards import Packer, Shard, present_folders, touched_folders
from zinstall.transfer.stalls import Warn, watched


@dataclass
class Work:
    """What is to be done in one volume. The lists of names are in the inventory's draft."""

    sides: SourceAndTarget
    draft: Path
    size: int = 0
    files: int = 0
    flagged: list[tuple[bytes, int]] = field(default_factory=list)
    """Relative paths with the chattr flags that they get afterwards."""
    shards: list[Shard] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)


def prepare(
    volume: Volume,
    inventory: Path,
    mapped: set[FileKey],
    delete: bool,
    meter: Meter,
    stop: Stop,
    *,
    crew: Crew,
    holder: str | None = None,
    warn: Warn,
    racy: int | None = None,
) -> Work:
    """`racy` is from before `mapped` was read, so that a file mapped since is doubted too."""
    if (last := read_standing(inventory)) is None:
        inventory.unlink(missing_ok=True)
    sides, now = SourceAndTarget(volume), PassState.now(holder)
    kept_writes, since = True, file_time()
    if last and not last.ended:
        doubt_what_moved(sides, inventory)
        kept_writes = last.boot == now.boot or _writes_in_order(volume)
    scan = Scan(sides, delete, mapped, racy or racy_from(), last or PassState(), now, kept_writes)

    @contextlib.contextmanager
    def scanner(number: int) -> Iterator[Turn[Folder, Changes]]:
        with Inventory(inventory if last else None) as known:
            yield Scanner(scan, known, pulses[number]).turn

    work, needs_flush = Work(sides, draft_path(inventory)), False
    with new_draft(inventory) as draft:
        links, packer = Links(draft), Packer(draft)
        with (
            watched(volume, crew.most, stop, warn) as pulses,
            contextlib.closing(spread(scanner, [Folder(b"")], crew, stop)) as turns,
        ):
            for found in turns:
                add_records(draft, found.records)
                forget_folders(draft, found.gone)
                packer.add(found.parcels)
                packer.note_folders(found.touched)
                links.add(found.links)
                work.flagged += found.flagged
                work.outcome.problems |= found.errors
                needs_flush |= found.needs_flush
                meter.update(0, meter.files + found.entries)
        # rsync makes hard links, but never takes apart those that the source has undone.
        strays = list(links.wrongly_joined())
        for path in strays:
            remove(sides.copy, path)
        links.forget_targets(strays)
        packer.add_links(links.due_groups())
        packer.seal_all()
        open_folders(sides, present_folders(draft))
        unsettle_folders(draft, touched_folders(draft), since)
        unsettle_folders(
            draft, (path for path, _ in work.flagged if sides.copy.has_folder(path)), since
        )
    if needs_flush or strays:
        # The new inventory vouches for what is left, so the removals must be on disk first.
        flush_filesystem(os.fsencode(volume.target))
    # Otherwise a copy's ctime cannot show that something else has written to it.
    keeps_proof = scan.last.ended is not None and now.has_clock_of(scan.last)
    adopt_draft(inventory, now._replace(compared=scan.last.compared if keeps_proof else None))
    work.shards = packer.shards
    work.size = sum(shard.size for shard in work.shards)
    work.files = sum(shard.files for shard in work.shards)
    return work


def _writes_in_order(volume: Volume) -> bool:
    """Elsewhere, a power cut can leave a file with its size and time but without its content."""
    mount = MountTree(Host()).holding(volume.target)
    return mount is not None and mount.filesystem == "zfs"
