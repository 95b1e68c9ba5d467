"""The scan before a pass, which clears away whatever would keep rsync from being exact."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IFDIR, S_IFREG, S_IWUSR

from zinstall.model.transfer import Volume
from zinstall.system.files import flush_filesystem
from zinstall.system.flags import set_flags
from zinstall.system.processes import FileKey
from zinstall.system.threads import Stop
from zinstall.transfer.content import holes_filled, same_content
from zinstall.transfer.entry import Entry
from zinstall.transfer.inventory import Inventory, new_inventory
from zinstall.transfer.walk import Pair, walk


@dataclass
class Work:
    """What rsync has to do in one volume."""

    size: int = 0
    files: int = 0
    flagged: list[tuple[bytes, int]] = field(default_factory=list)
    """Target paths with the chattr flags that they get afterwards."""


def prepare(
    volume: Volume,
    inventory: Path,
    mapped: set[FileKey],
    delete: bool,
    count: Callable[[], None],
    stop: Stop,
) -> Work:
    """rsync trusts a file whose size and mtime match. Remove those that do not deserve it."""
    work = Work()
    link_owners: dict[tuple[int, int], tuple[int, int]] = {}
    counted_links: set[tuple[int, int]] = set()
    surplus_folders = []
    with Inventory(inventory) as last, new_inventory(inventory, mapped) as current:
        for pair in walk(volume, stop):
            count()
            source, target = pair.source, pair.target
            if target and target.flags and (source or delete):
                set_flags(pair.target_path, 0)
            if source is None:
                # Here and not by rsync, which stops deleting after an I/O error or a full disk.
                if delete and target and not pair.error:
                    if target.kind == S_IFDIR:
                        surplus_folders.append(pair.target_path)
                    else:
                        _remove(pair.target_path)
                continue
            current.add(pair.relative, source)
            if source.flags:
                work.flagged.append((pair.target_path, source.flags))
            if target and target.kind == source.kind != S_IFDIR:
                # rsync makes hard links, but never takes apart those that the source has undone.
                wrongly_linked = (
                    target.links > 1
                    and link_owners.setdefault(target.identity, source.identity) != source.identity
                )
                if wrongly_linked or _only_looks_current(pair, source, target, last, stop):
                    _remove(pair.target_path)
                    target = None
            if (
                source.kind == S_IFREG
                and not (target and _look_alike(source, target))
                and source.identity not in counted_links
            ):
                work.size += source.size
                work.files += 1
                if source.links > 1:
                    counted_links.add(source.identity)
        for folder in reversed(surplus_folders):
            with contextlib.suppress(OSError):  # it holds something untouched
                os.rmdir(folder)
        # The new inventory vouches for what is left, so the removals must be on disk first.
        flush_filesystem(os.fsencode(volume.target))
    return work


def _remove(path: bytes) -> None:
    try:
        os.unlink(path)
    except PermissionError:
        # Without root, the copy of a read-only folder is read-only too. rsync puts its mode back.
        folder = os.path.dirname(path)
        os.chmod(folder, os.stat(folder).st_mode | S_IWUSR)
        os.unlink(path)


def _look_alike(source: Entry, target: Entry) -> bool:
    return (source.kind, source.size, source.mtime) == (target.kind, target.size, target.mtime)


def _only_looks_current(
    pair: Pair, source: Entry, target: Entry, last: Inventory, stop: Stop
) -> bool:
    if source.kind != S_IFREG or not source.size or not _look_alike(source, target):
        return False
    seen = last.lookup(pair.relative)
    target_untouched = last.pass_ended is None or target.ctime <= last.pass_ended
    if seen and seen.matches(source) and not seen.racy and target_untouched:
        return False
    try:
        if holes_filled(pair.source_path, source, target):
            return True
        return not same_content(pair.source_path, pair.target_path, stop)
    except OSError:
        # The copy may be the last readable one. Keep it, but have rsync try again and report.
        os.utime(pair.target_path, ns=(0, target.mtime - 10**9), follow_symlinks=False)
        return False
