"""The system keeps one bookmark for each destination, and that keeps a history by age."""

from collections.abc import Container, Iterable, Iterator, Sequence

from steps.backup.run import BackingUp, sent_pools, usable_pools
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.backup import TAG, Pair, StoredDataset, StoredPool
from zinstall.model.command import Command
from zinstall.model.finding import note
from zinstall.model.job import BackupJob
from zinstall.model.paths import enclosing
from zinstall.model.plan import Plan
from zinstall.model.text import some_of
from zinstall.planner.backup.replication import is_backup
from zinstall.planner.backup.retention import Removal, expired, last_copies, topmost
from zinstall.probe.datasets import probe_datasets
from zinstall.system import zfs
from zinstall.system.host import Host

# ZFS takes a list of snapshots as one argument.
_AT_ONCE = 100


class Prune(DiskNode[BackingUp]):
    name = "prune"
    title = "Remove old backups"
    needs = ("verify", "rekey")

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        excluded = (name for name in job.replica_of.excluded if not name.startswith("/"))
        for pool in (*sent_pools(job), *excluded, *job.tops.values()):
            yield zfs_commands.destroy_when_free(f"{pool}/DATASET@EARLIER_BACKUPS")
        for pool in sent_pools(job):
            yield zfs_commands.bookmark(f"{pool}[/DATASET]@BACKUP")
            yield zfs_commands.destroy(f"{pool}[/DATASET]#EARLIER_BACKUP")

    async def perform(self, run: BackingUp) -> None:
        for role in run.job.tops:
            for dataset in (await run.originals(role)).values():
                await _leave_a_mark(run, dataset)
        # A pool that is no longer included would keep its last backup's snapshot for ever.
        for pool in usable_pools(run.host).intersection(run.original.excluded):
            await drop_backup_snapshots(run.host, await originals_in(run.host, pool), run.prefix)
        lost, history = [], run.original.history
        async for pair in run.pairs():
            await remove(run.there, pair, expired(pair, run.prefix, run.snapshot, history))
            lost += [pair.replica[path].name for path in last_copies(pair)]
        message = f"The backup keeps {some_of(lost)}, which this system no longer sends."
        await run.remember([note("last-copies", message)] * bool(lost), replacing=("last-copies",))


async def originals_in(host: Host, pool: str) -> StoredPool:
    """The pool of another machine can be on this one too, with the backups themselves."""
    datasets = await probe_datasets(host, pool)
    holders = {path for path, dataset in datasets.items() if TAG in dataset.properties}
    return {path: dataset for path, dataset in datasets.items() if not enclosing(path, holders)}


async def _leave_a_mark(run: BackingUp, dataset: StoredDataset) -> None:
    """A bookmark takes no room. A pool without that feature keeps the snapshot."""
    is_marked = any(mark.name == run.snapshot for mark in dataset.bookmarks)
    if is_sent := bool(dataset.snapshot(run.snapshot)):
        marking = zfs_commands.bookmark(f"{dataset.name}@{run.snapshot}")
        is_marked = is_marked or (await run.host.runner.run(marking, ok=None)).ok
    sparing = [run.snapshot] * (not is_marked)
    await drop_backup_snapshots(run.host, {dataset.path: dataset}, run.prefix, sparing)
    if is_sent or is_marked:
        await drop_bookmarks(run.host, dataset, run.prefix, run.snapshot)


async def drop_bookmarks(
    host: Host, dataset: StoredDataset, prefix: str, sparing: str = ""
) -> None:
    for mark in dataset.bookmarks:
        if is_backup(mark, prefix) and mark.name != sparing:
            await host.runner.run(zfs_commands.destroy(f"{dataset.name}#{mark.name}"), ok=None)


async def drop_backup_snapshots(
    host: Host, datasets: StoredPool, prefix: str, sparing: Container[str] = ()
) -> None:
    for dataset in datasets.values():
        names = [s.name for s in dataset.snapshots if is_backup(s, prefix)]
        await _destroy(host, dataset.name, [name for name in names if name not in sparing])


async def remove(host: Host, pair: Pair, removal: Removal) -> None:
    for path in topmost(removal):
        # One can be gone already, as the clone of another.
        if await zfs.exists(host, pair.replica[path].name):
            await host.runner.run(zfs_commands.destroy(pair.replica[path].name, "clones"))
    for path, names in removal.snapshots.items():
        await _destroy(host, pair.replica[path].name, sorted(names))


def snapshot_lists(dataset: str, snapshots: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(snapshots), _AT_ONCE):
        yield f"{dataset}@{','.join(snapshots[start : start + _AT_ONCE])}"


async def _destroy(host: Host, dataset: str, snapshots: list[str]) -> None:
    for listed in snapshot_lists(dataset, snapshots):
        await host.runner.run(zfs_commands.destroy_when_free(listed), ok=None)
