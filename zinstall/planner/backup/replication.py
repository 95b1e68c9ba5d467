"""Compares a pool with its replica: what is to be sent, and what is in the way."""

import calendar
import re
import time
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from itertools import pairwise

from zinstall.model import zfs_commands
from zinstall.model.backup import COPYING, Bookmark, Pair, Snapshot, StoredDataset, StoredPool
from zinstall.model.command import Command, command
from zinstall.model.job import BackupJob
from zinstall.model.paths import enclosing
from zinstall.model.sizes import KIB
from zinstall.model.text import size_text

_BACKUP = re.compile(r"backup-[0-9a-f]{8}-\d{8}-\d{6}")
_MOST_NAME = 255
_STAMP = "%Y%m%d-%H%M%S"


def snapshot_prefix(tag: str) -> str:
    return f"backup-{tag}-"


def snapshot_name(tag: str, moment: int) -> str:
    return snapshot_prefix(tag) + _stamp(moment)


def tag_of(backup: str) -> str:
    return backup.split("-")[1]


def moment_of(backup: str) -> int:
    """0 for a name that only looks like a backup's."""
    try:
        return calendar.timegm(time.strptime(backup[-15:], _STAMP))
    except ValueError:
        return 0


def _stamp(moment: int) -> str:
    return time.strftime(_STAMP, time.gmtime(moment))


def is_backup(snapshot: Snapshot | Bookmark, prefix: str = "") -> bool:
    """Whether a backup took it: one to the disk with this prefix, or else to any."""
    return snapshot.name.startswith(prefix) and bool(_BACKUP.fullmatch(snapshot.name))


def name_aside(name: str, moment: int, taken: Container[str]) -> str:
    """For a dataset or snapshot on the disk whose name the system has given to another."""
    while True:
        ending = f"_old-{_stamp(moment)}"
        if (aside := name[: _MOST_NAME - len(ending)] + ending) not in taken:
            return aside
        moment += 1


def name_before(path: str) -> str:
    """As it was before it, or a dataset above it, was set aside."""
    return re.sub(r"_old-\d{8}-\d{6}(?=/|$)", "", path)


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def to_replicate(source: StoredPool) -> list[StoredDataset]:
    """Parents come first, and where that allows it, so do the origins of clones."""
    wanted: StoredPool = {}
    for path, dataset in source.items():
        parent = parent_of(path)
        has_place = not parent or parent in wanted or parent not in source
        if path and has_place and not dataset.is_opted_out:
            wanted[path] = dataset
    ordered: StoredPool = {}
    while waiting := [d for d in wanted.values() if d.path not in ordered]:
        unsent = {dataset.path for dataset in waiting}
        placed = [d for d in waiting if parent_of(d.path) not in unsent]
        ready = [d for d in placed if d.origin not in unsent]
        ordered |= {dataset.path: dataset for dataset in ready or placed[:1]}
    return list(ordered.values())


def last_common(original: StoredDataset, copy: StoredDataset) -> Snapshot | None:
    """The copy's. syncoid goes by name, so a renamed one does not count."""
    marks: list[Snapshot | Bookmark] = [*original.snapshots, *original.bookmarks]
    shared = {(mark.name, mark.guid) for mark in marks}
    return next((s for s in reversed(copy.snapshots) if (s.name, s.guid) in shared), None)


def _after(dataset: StoredDataset, snapshot: Snapshot | None) -> tuple[Snapshot, ...]:
    if snapshot is None:
        return dataset.snapshots
    places = {mark.guid: mark.position for mark in dataset.bookmarks}
    places |= {each.guid: place for place, each in enumerate(dataset.snapshots, 1)}
    return dataset.snapshots[places[snapshot.guid] :]


def half_sent(pair: Pair) -> Iterator[Snapshot]:
    """Those whose streams were cut short, and can be resumed."""
    for path, copy in pair.replica.items():
        if copy.is_partial and (original := pair.source.get(path)):
            yield from _after(original, last_common(original, copy))[:1]


def send_flags(dataset: StoredDataset, is_far: bool) -> str:
    """Another machine may encrypt what it receives, which rules out embedded blocks."""
    return "w" if dataset.is_encrypted else "Lc" if is_far else "Lce"


def is_in_order(original: StoredDataset) -> bool:
    """syncoid orders snapshots by their times, which follow a clock that can go back."""
    return all(one.created <= next_one.created for one, next_one in pairwise(original.snapshots))


def bridges(
    original: StoredDataset, copy: StoredDataset | None, is_far: bool, origin: str = ""
) -> list[Command]:
    """The streams that syncoid cannot be left with. `origin` is the snapshot of a new clone.

    To a bookmark it would prefer any older snapshot that both have, and destroy the later backups.
    """
    name, common = original.name, last_common(original, copy) if copy else None
    is_marked = common is not None and all(s.guid != common.guid for s in original.snapshots)
    later = [f"{name}@{snapshot.name}" for snapshot in _after(original, common)]
    if is_in_order(original):
        later = later[:is_marked]
    bases = [f"{name}{'#' if is_marked else '@'}{common.name}" if common else origin, *later]
    flags = send_flags(original, is_far)
    return [zfs_commands.send(each, flags, base) for each, base in zip(later, bases, strict=False)]


def bytes_to_send(pair: Pair, measured: Mapping[str, int] = {}) -> int:
    """An estimate, without what has arrived of the streams that were cut short.

    `measured` has the sizes of some datasets' next streams, by path.
    """
    in_children = Counter[str]()
    for copy in pair.replica.values():
        in_children[parent_of(copy.path)] += copy.used

    def due(original: StoredDataset) -> int:
        copy = pair.replica.get(original.path)
        common = last_common(original, copy) if copy else None
        sizes = [snapshot.written for snapshot in _after(original, common)]
        size = sum(sizes[1:]) + measured.get(original.path, sum(sizes[:1]))
        if common and (here := original.snapshot(common.name)):
            # On a disk with larger sectors, the same files take more room.
            size = max(size, size * common.referenced // max(here.referenced, 1))
        if copy and copy.is_partial:
            size -= (copy.used_by_children if common else copy.used) - in_children[copy.path]
        return max(size, 0)

    return sum(map(due, to_replicate(pair.source)))


def unrelated(source: StoredPool, replica: StoredPool) -> list[str]:
    """Those that share only their name with a dataset of the system. Children go with them."""
    found: list[str] = []
    for original in to_replicate(source):
        copy = replica.get(original.path)
        is_first_receive = copy and copy.is_partial and not copy.snapshots
        is_inside = enclosing(original.path, found)
        if copy and not is_first_receive and not is_inside and not last_common(original, copy):
            found.append(original.path)
    return found


def namesakes(pair: Pair) -> Iterator[tuple[StoredDataset, Snapshot]]:
    """The replica's snapshots that would stop a receive, since it brings another of that name."""
    for original in to_replicate(pair.source):
        copy = pair.replica.get(original.path)
        if copy and (common := last_common(original, copy)):
            coming = {snapshot.name for snapshot in _after(original, common)}
            staying = copy.snapshots[: copy.snapshots.index(common)]
            yield from ((copy, snapshot) for snapshot in staying if snapshot.name in coming)


def losses(pair: Pair, prefix: str) -> Iterator[tuple[str, str]]:
    """What the next backup would destroy, each with the path of the dataset that it is for."""
    wanted = to_replicate(pair.source)
    on_system = {snapshot.guid for original in wanted for snapshot in original.snapshots}
    for original in wanted:
        copy = pair.replica.get(original.path)
        if copy is None or (common := last_common(original, copy)) is None:
            continue
        for snapshot in _after(copy, common):
            kind = "backup" if is_backup(snapshot) else "snapshot"
            is_for_another_disk = is_backup(snapshot) and not is_backup(snapshot, prefix)
            if snapshot.guid not in on_system and not is_for_another_disk:
                yield copy.path, f"{copy.name}@{snapshot.name}: a {kind} that this system lacks"
            # Debian 12's syncoid rolls back with -R.
            for clone in pair.replica.values():
                if (clone.origin, clone.origin_snapshot) == (copy.path, snapshot.name):
                    yield copy.path, f"{clone.name}: a clone of {copy.name}@{snapshot.name}"
        if copy.written:
            yield _written(copy)
    for copy in filter(None, map(pair.replica.get, pair.filesystems)):
        if copy.written and COPYING not in copy.properties:
            yield _written(copy)


def _written(copy: StoredDataset) -> tuple[str, str]:
    return copy.path, f"{copy.name}: {size_text(copy.written)} written on the disk"


def rate_text(job: BackupJob) -> str:
    """As mbuffer takes it."""
    return f"{job.replica_of.rate // KIB}k"


def syncoid_command(
    job: BackupJob, dataset: StoredDataset, target: str, origin: str = "", stays_plain: bool = False
) -> Command:
    """With `origin`, it arrives as a clone of that dataset's copy.

    `stays_plain` is for a new, unencrypted dataset whose parent is encrypted.
    """
    receiving = ["u", *["o canmount=noauto"] * (not dataset.is_volume)]
    receiving += ["o encryption=off"] * stays_plain
    words = [
        *("syncoid", "--no-sync-snap", "--quiet"),
        f"--sendoptions={send_flags(dataset, bool(job.far))}",
        f"--recvoptions={' '.join(receiving)}",
    ]
    words += ["--no-privilege-elevation", "--compress=none"] * bool(job.far)
    words += [f"--source-bwlimit={rate_text(job)}"] * bool(job.replica_of.rate)
    if not origin:
        return command(*words, dataset.name, target)
    # syncoid keeps a clone a clone only if it comes across the origin in the same run.
    both, pool = "|".join(map(re.escape, (origin, dataset.name))), dataset.name.partition("/")[0]
    top = target.removesuffix(dataset.name.removeprefix(pool))
    return command(*words, "--recursive", f"--exclude=^(?!({both})$)", pool, top)
