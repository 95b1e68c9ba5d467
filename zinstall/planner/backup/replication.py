"""Compares a pool with its replica: what is to be sent, what is in the way, and what can go."""

import re
import time
from collections.abc import Iterator

from zinstall.model.backup import Snapshot, StoredDataset, StoredPool
from zinstall.model.command import Command, command
from zinstall.model.plan import Layout
from zinstall.model.text import size_text

BACKUPS_KEPT = 4


def snapshot_prefix(layout: Layout) -> str:
    """Each disk has its own, so that several can take turns."""
    return f"backup-{layout.disks[0].partition('rpool').guid[:8]}-"


def snapshot_name(layout: Layout, moment: int) -> str:
    return snapshot_prefix(layout) + time.strftime("%Y%m%d-%H%M%S", time.gmtime(moment))


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def to_replicate(source: StoredPool) -> list[StoredDataset]:
    """Parents come first, and where that allows it, so do the origins of clones."""
    wanted: StoredPool = {}
    for path, dataset in source.items():
        if path and not dataset.is_opted_out and (not parent_of(path) or parent_of(path) in wanted):
            wanted[path] = dataset
    ordered: StoredPool = {}
    while waiting := [d for d in wanted.values() if d.path not in ordered]:
        placed = [d for d in waiting if parent_of(d.path) in ("", *ordered)]
        ready = [d for d in placed if d.origin in ordered or d.origin not in wanted]
        ordered |= {dataset.path: dataset for dataset in ready or placed[:1]}
    return list(ordered.values())


def last_common(original: StoredDataset, copy: StoredDataset) -> Snapshot | None:
    """syncoid goes by name, so a renamed one does not count."""
    shared = {(snapshot.name, snapshot.guid) for snapshot in original.snapshots}
    return next((s for s in reversed(copy.snapshots) if (s.name, s.guid) in shared), None)


def _after(dataset: StoredDataset, snapshot: Snapshot | None) -> tuple[Snapshot, ...]:
    guids = [each.guid for each in dataset.snapshots]
    return dataset.snapshots[guids.index(snapshot.guid) + 1 :] if snapshot else dataset.snapshots


def bytes_to_send(original: StoredDataset, copy: StoredDataset | None) -> int:
    return sum(s.written for s in _after(original, last_common(original, copy) if copy else None))


def unrelated(source: StoredPool, replica: StoredPool) -> list[str]:
    """Those that share only their name with a dataset of the system. Children go with them."""
    found: list[str] = []
    for original in to_replicate(source):
        copy = replica.get(original.path)
        is_first_receive = copy and copy.is_partial and not copy.snapshots
        is_inside = any(original.path.startswith(f"{path}/") for path in found)
        if copy and not is_first_receive and not is_inside and not last_common(original, copy):
            found.append(original.path)
    return found


def losses(source: StoredPool, replica: StoredPool, prefix: str, begun: int) -> Iterator[str]:
    """What the next receive would roll back. `begun` is when the last backup began."""
    for original in to_replicate(source):
        copy = replica.get(original.path)
        if copy is None or (common := last_common(original, copy)) is None:
            continue
        # One that a backup brought, and that the system has pruned since, is no loss.
        for snapshot in _after(copy, common):
            if snapshot.name.startswith(prefix):
                yield f"{copy.path}@{snapshot.name}: a backup that this system no longer has"
            elif snapshot.created > begun:
                yield f"{copy.path}@{snapshot.name}: a snapshot that was made on the disk"
        if copy.written:
            yield f"{copy.path}: {size_text(copy.written)} written on the disk"


def expired(source: StoredPool, replica: StoredPool, kept: set[str]) -> dict[str, list[str]]:
    """The replica's snapshots that are neither among the `kept` backups nor on the system."""
    found = {}
    for path, copy in replica.items():
        guids = {s.guid for s in source[path].snapshots} if path in source else set()
        if names := [s.name for s in copy.snapshots if s.guid not in guids and s.name not in kept]:
            found[path] = names
    return found


def latest_backups(replica: StoredPool, prefix: str, count: int) -> set[str]:
    names = {s.name for d in replica.values() for s in d.snapshots if s.name.startswith(prefix)}
    return set(sorted(names)[-count:])


def syncoid_command(
    pool: str,
    replica: str,
    dataset: StoredDataset,
    as_clone: bool = False,
    stays_plain: bool = False,
) -> Command:
    """`stays_plain` is for a new, unencrypted dataset whose parent is encrypted."""
    receiving = ["u", *["o canmount=noauto"] * (not dataset.is_volume)]
    receiving += ["o encryption=off"] * stays_plain
    words = [
        *("syncoid", "--no-sync-snap", "--quiet"),
        f"--sendoptions={'w' if dataset.is_encrypted else 'Lce'}",
        f"--recvoptions={' '.join(receiving)}",
    ]
    if not as_clone:
        return command(*words, f"{pool}/{dataset.path}", f"{replica}/{dataset.path}")
    # syncoid keeps a clone a clone only if it comes across the origin in the same run.
    pair = "|".join(re.escape(f"{pool}/{path}") for path in (dataset.origin, dataset.path))
    return command(
        *words, "--recursive", "--skip-parent", f"--exclude=^(?!({pair})$)", pool, replica
    )
