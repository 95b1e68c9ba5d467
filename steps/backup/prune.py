"""The system keeps one snapshot for each backup disk, and the disk keeps the last few backups."""

from steps.backup.run import BackingUp, Pair
from zinstall.engine.node import Node
from zinstall.model.backup import StoredPool
from zinstall.model.command import command
from zinstall.planner.backup.replication import BACKUPS_KEPT, expired, latest_backups
from zinstall.system.host import Host

# ZFS takes a list of snapshots as one argument.
_AT_ONCE = 100


class Prune(Node[BackingUp]):
    name = "prune"
    title = "Remove old snapshots"

    async def perform(self, run: BackingUp) -> None:
        async for pair in run.pairs():
            await drop_backup_snapshots(run.host, pair.pool, pair.source, run.prefix, run.snapshot)
        async for pair in run.pairs():
            await prune_replica(run, pair, BACKUPS_KEPT)


async def drop_backup_snapshots(
    host: Host, pool: str, datasets: StoredPool, prefix: str, sparing: str = ""
) -> None:
    for path, dataset in datasets.items():
        names = [s.name for s in dataset.snapshots if s.name.startswith(prefix)]
        await _destroy(host, f"{pool}/{path}", [name for name in names if name != sparing])


async def prune_replica(run: BackingUp, pair: Pair, backups: int) -> None:
    kept = latest_backups(pair.replica, run.prefix, backups)
    for path, names in reversed(expired(pair.source, pair.replica, kept).items()):
        dataset, held = f"{pair.replica_pool}/{path}", pair.replica[path].snapshots
        # One that no backup brought is the owner's own.
        if not any(snapshot.name.startswith(run.prefix) for snapshot in held):
            continue
        await _destroy(run.host, dataset, names)
        if len(names) == len(held):
            await run.host.runner.run(command("zfs", "destroy", dataset), ok=None)


async def _destroy(host: Host, dataset: str, snapshots: list[str]) -> None:
    """One that is held or cloned goes later, when it no longer is."""
    for start in range(0, len(snapshots), _AT_ONCE):
        listed = ",".join(snapshots[start : start + _AT_ONCE])
        await host.runner.run(command("zfs", "destroy", "-d", f"{dataset}@{listed}"), ok=None)
