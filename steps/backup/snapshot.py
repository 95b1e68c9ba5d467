import time

from steps.backup.run import BackingUp, EveryTime
from zinstall.model.backup import BEGUN
from zinstall.model.command import command
from zinstall.model.finding import warning
from zinstall.model.text import some_of
from zinstall.planner.backup.replication import snapshot_name, to_replicate


class Snapshot(EveryTime):
    name = "snapshot"
    title = "Take snapshots"

    async def perform(self, run: BackingUp) -> None:
        pairs = [pair async for pair in run.pairs()]
        datasets = (d for pair in pairs for d in (*pair.source.values(), *pair.replica.values()))
        taken = {snapshot.name for dataset in datasets for snapshot in dataset.snapshots}
        run.moment = int(time.time())
        while snapshot_name(run.layout, run.moment) in taken:
            run.moment += 1
        await run.execute(command("zfs", "set", f"{BEGUN}={run.moment}", run.layout.root_pool.name))
        left_out = []
        for pool, source, _, _ in pairs:
            # Never the top: a snapshot of that makes a boot pool unreadable to older GRUBs.
            paths = [dataset.path for dataset in to_replicate(source)]
            names = (f"{pool}/{path}@{run.snapshot}" for path in paths)
            await run.execute(command("zfs", "snapshot", *names))
            left_out += [f"{pool}/{path}" for path in sorted(source.keys() - {"", *paths})]
            left_out += [pool] * (source[""].properties.get("canmount") != "off")
        advice = "A pool's top dataset is never sent, nor one whose syncoid:sync is not true."
        missing = warning("left-out", f"The backup leaves out {some_of(left_out, 12)}.", advice)
        await run.remember([missing] if left_out else [], replacing=("left-out",))
