import time
from collections.abc import Iterable

from steps.backup.prune import drop_backup_snapshots
from steps.backup.run import BackingUp, EveryTime, sent_pools
from zinstall.model import zfs_commands
from zinstall.model.backup import BEGUN, Pair
from zinstall.model.command import Command
from zinstall.model.finding import warning
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan
from zinstall.model.recovery import pool_of
from zinstall.model.text import some_of
from zinstall.planner.backup.replication import half_sent, snapshot_name, to_replicate


class Snapshot(EveryTime):
    name = "snapshot"
    title = "Take snapshots"
    needs = ("check",)

    def commands(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        yield zfs_commands.set_properties(job.tops["rpool"], {BEGUN: "TIME"})
        for pool in sent_pools(job):
            yield zfs_commands.snapshot(f"{pool}/DATASETS@BACKUP")

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        return (
            zfs_commands.destroy_when_free(f"{p}/DATASET@UNSENT_BACKUPS") for p in sent_pools(job)
        )

    async def perform(self, run: BackingUp) -> None:
        pairs = [pair async for pair in run.pairs()]
        datasets = (d for pair in pairs for d in (*pair.source.values(), *pair.replica.values()))
        taken = {snapshot.name for dataset in datasets for snapshot in dataset.snapshots}
        run.moment = int(time.time())
        while snapshot_name(run.job.tag, run.moment) in taken:
            run.moment += 1
        await _drop_unsent(run, pairs)
        await run.execute_there(
            zfs_commands.set_properties(run.job.tops["rpool"], {BEGUN: run.moment})
        )
        left_out, mounted = [], {mount.source for mount in run.machine.mounts}
        for source in (pair.source for pair in pairs):
            # Never the top: a snapshot of that makes a boot pool unreadable to older GRUBs.
            wanted = {dataset.name for dataset in to_replicate(source)}
            for pool in sorted({*map(pool_of, wanted)}):
                names = (f"{name}@{run.snapshot}" for name in wanted if pool_of(name) == pool)
                await run.execute(zfs_commands.snapshot(*sorted(names)))
            left_out += [d.name for d in source.values() if d.path and d.name not in wanted]
            # While it is mounted, it is one of the filesystems to include or exclude.
            if source[""].properties.get("canmount") != "off" and source[""].name not in mounted:
                left_out.append(source[""].name)
        advice = (
            "That goes for a pool's top until it is mounted, and where syncoid:sync is not true."
        )
        missing = warning("left-out", f"The backup leaves out {some_of(left_out, 12)}.", advice)
        await run.remember([missing] if left_out else [], replacing=("left-out",))


async def _drop_unsent(run: BackingUp, pairs: list[Pair]) -> None:
    """Or else failed attempts would fill the pool, and then push the real backups out."""
    copies = [copy for pair in pairs for copy in pair.replica.values()]
    needed = {snapshot.name for copy in copies for snapshot in copy.snapshots}
    needed |= {snapshot.name for pair in pairs for snapshot in half_sent(pair)}
    for pair in pairs:
        await drop_backup_snapshots(run.host, pair.source, run.prefix, needed)
