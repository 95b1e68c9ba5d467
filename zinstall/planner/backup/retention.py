"""What may go from a destination: by itself, only routine snapshots of datasets that live on."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from zinstall.model.backup import Pair, Snapshot, StoredDataset
from zinstall.model.job import History
from zinstall.model.paths import lineage
from zinstall.model.text import counted, size_text, some_of
from zinstall.planner.backup.replication import (
    is_backup,
    last_common,
    moment_of,
    parent_of,
    to_replicate,
)
from zinstall.planner.environments.states import is_before_apt

BACKUPS_KEPT = 4


class Removal(NamedTuple):
    """From one pool of the disk, by path."""

    snapshots: dict[str, frozenset[str]]
    datasets: tuple[str, ...] = ()

    def plus(self, other: "Removal") -> "Removal":
        both = {
            path: self.snapshots.get(path, frozenset()) | other.snapshots.get(path, frozenset())
            for path in self.snapshots | other.snapshots
        }
        return Removal(both, self.datasets + other.datasets)


def _living(pair: Pair) -> list[StoredDataset]:
    """The copies that backups still bring up to date."""
    copies = ((d, pair.replica.get(d.path)) for d in to_replicate(pair.source))
    sent = [copy for original, copy in copies if copy and last_common(original, copy)]
    return sent + [pair.replica[path] for path in pair.filesystems if path in pair.replica]


def _spare(pair: Pair) -> Iterator[tuple[StoredDataset, list[Snapshot]]]:
    """The snapshots of each living copy that the system lacks, and that nothing holds on to."""
    on_system = {s.guid for original in pair.source.values() for s in original.snapshots}
    cloned = {(clone.origin, clone.origin_snapshot) for clone in pair.replica.values()}
    for copy in _living(pair):
        free = (s for s in copy.snapshots[:-1] if (copy.path, s.name) not in cloned)
        yield copy, [s for s in free if s.guid not in on_system and not s.is_held]


def keepers(backups: Sequence[str], history: History) -> list[str]:
    """The last few, and the last of each day, week and month, of as many as have a backup."""
    by_age = _last_of_periods({name: moment_of(name) for name in backups}, history)
    return [name for name in backups if name in by_age or name in backups[-BACKUPS_KEPT:]]


def _last_of_periods(moments: Mapping[str, int], history: History) -> set[str]:
    kept = set[str]()
    periods = {"%Y-%j": history.days, "%G-%V": history.weeks, "%Y-%m": history.months}
    for period, count in periods.items():
        last = {time.strftime(period, time.gmtime(at)): name for name, at in moments.items()}
        kept.update([*reversed(last.values())][:count])
    return kept


def most_kept(pair: Pair, prefix: str, history: History) -> int:
    own = ([s.name for s in c.snapshots if is_backup(s, prefix)] for c in pair.replica.values())
    return max(1, *(len(keepers(names, history)) for names in own))


def expired(pair: Pair, prefix: str, latest: str, history: History, most: int = 0) -> Removal:
    """The backups up to `latest`, the last whole one, that are not kept, and others' backups.

    With `most`, only so many of the newest are kept.
    What was taken before apt follows the system's pruning, or old kernels would fill the disk.
    What sanoid has pruned there is kept by age too.
    """
    found = {}
    for copy, spare in _spare(pair):
        # By their order on the disk: the times in their names follow a clock that can go back.
        own = [s.name for s in copy.snapshots if is_backup(s, prefix)]
        own = own[: own.index(latest) + 1] if latest in own else []
        foreign = [s.name for s in spare if is_backup(s) and not is_backup(s, prefix)]
        pruned = [s.name for s in spare if is_before_apt(s.name)]
        automatic = {s.name: s.created for s in copy.snapshots if s.name.startswith("autosnap_")}
        thinned = automatic.keys() - _last_of_periods(automatic, history)
        surplus = {*own, *foreign, *pruned, *thinned}.difference(keepers(own, history)[-most:])
        if names := frozenset(s.name for s in spare) & surplus:
            found[copy.path] = names
    return Removal(found)


def lost_snapshots(pair: Pair) -> Removal:
    """The owner's own, of which the disk has the last copy."""
    names = {
        copy.path: frozenset(s.name for s in spare if not (is_backup(s) or is_before_apt(s.name)))
        for copy, spare in _spare(pair)
    }
    return Removal({path: found for path, found in names.items() if found})


def last_copies(pair: Pair) -> list[str]:
    """The datasets that a backup brought, and that the system has lost or no longer sends."""
    wanted = {*pair.filesystems, *(original.path for original in to_replicate(pair.source))}
    return [
        path
        for path, copy in pair.replica.items()
        if path not in wanted and any(map(is_backup, copy.snapshots))
    ]


def lost_datasets(pair: Pair) -> Removal:
    """Those last copies that can go without taking anything else along."""
    loose = {p for p in last_copies(pair) if not any(s.is_held for s in pair.replica[p].snapshots)}
    staying = pair.replica.keys() - loose
    while needed := loose & {a for p in staying for a in (*lineage(p), pair.replica[p].origin)}:
        loose, staying = loose - needed, needed
    return Removal({}, tuple(path for path in pair.replica if path in loose))


def topmost(removal: Removal) -> list[str]:
    everything = set(removal.datasets)
    return [path for path in removal.datasets if parent_of(path) not in everything]


def ranges(copy: StoredDataset, names: frozenset[str]) -> list[str]:
    """As `zfs destroy` takes them. Neighbours free more together than each of them alone."""
    runs = groupby((snapshot.name for snapshot in copy.snapshots), key=names.__contains__)
    chosen = [list(run) for is_chosen, run in runs if is_chosen]
    return [f"{run[0]}%{run[-1]}" for run in chosen]


def removal_lines(pair: Pair, removal: Removal) -> Iterator[str]:
    for copy in (pair.replica[path] for path in removal.datasets):
        yield f"{copy.name}: the last copy of a dataset, {size_text(copy.used)}"
    for path, names in removal.snapshots.items():
        copy = pair.replica[path]
        newest_first = [s.name for s in reversed(copy.snapshots) if s.name in names]
        yield f"{copy.name}: {counted(len(names), 'snapshot')}: {some_of(newest_first)}"
