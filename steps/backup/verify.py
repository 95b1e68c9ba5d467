from collections.abc import Iterable, Iterator

from steps.backup.description import as_properties, for_strangers
from steps.backup.records import update_replica
from steps.backup.run import BackingUp
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.backup import BOOTS, COMPLETE, Pair
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.finding import warning
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan
from zinstall.model.recovery import pool_of
from zinstall.planner.backup.catalog import with_default_root
from zinstall.planner.health.faults import pool_faults
from zinstall.probe.health import probe_status
from zinstall.system import zfs


class Verify(DiskNode[BackingUp]):
    name = "verify"
    title = "Verify the replica"
    needs = ("replicate",)

    def commands(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        top = job.tops["rpool"]
        if not job.far:
            yield zfs_commands.set_boot_dataset(top, f"{top}/ROOT_DATASET")
        yield zfs_commands.set_properties(top, {COMPLETE: "TIME"})

    async def perform(self, run: BackingUp) -> None:
        if faults := [fault async for pair in run.pairs() for fault in _faults(run, pair)]:
            raise Failure("\n".join(["The backup is not whole.", *faults]))
        job, original = run.job, run.original.pools["rpool"]
        boots = await zfs.pool_property(run.host, original, "bootfs")
        if not boots.startswith(f"{original}/"):
            boots = run.system.environment.root
        top, path = job.tops["rpool"], boots.partition("/")[2]
        noted = await zfs.dataset_property(run.there, top, BOOTS)
        marks = {BOOTS: with_default_root(noted, run.moment, path)}
        if job.far:
            marks |= as_properties(for_strangers(run.system, job.origin, run.machine.packages))
        else:
            await run.execute(zfs_commands.set_boot_dataset(top, f"{top}/{path}"))
        await run.execute_there(zfs_commands.set_properties(top, {COMPLETE: run.moment, **marks}))
        await _judge_pools(run)
        holds = run.original.taken_along
        update_replica(run.state, job.name, last_backup=run.moment, holds=holds, trouble="")
        # Raw streams bring the present passphrase along. A disk has one of its own too.
        if job.far:
            update_replica(run.state, job.name, has_earlier_passphrase=False)


async def _judge_pools(run: BackingUp) -> None:
    for pool in dict.fromkeys(map(pool_of, run.job.tops.values())):
        await run.execute_there(zfs_commands.sync(pool))
        faults = [fault.message for fault in pool_faults(await probe_status(run.there, pool))]
        if far := run.job.far:
            # Its pool holds other things too, and has its own redundancy and its own keeper.
            found = warning("far-pool", f"On {far.host}: {' '.join(faults)}", "Tell its owner.")
            await run.remember([found] * bool(faults), replacing=(found.code,))
        elif faults:
            raise Failure("\n".join(["The backup disk has errors.", *faults]))


def _faults(run: BackingUp, pair: Pair) -> Iterator[str]:
    """A receive checks the stream's checksums, so a snapshot with the same GUID is the same."""
    for path, original in pair.source.items():
        guids = [snapshot.guid for snapshot in original.snapshots if snapshot.name == run.snapshot]
        copy, name = pair.replica.get(path), f"{pair.replica_pool}/{path}"
        if not guids:
            continue
        if copy is None or [snapshot.guid for snapshot in copy.snapshots[-1:]] != guids:
            yield f"{name} lacks the snapshot {run.snapshot}."
        elif original.is_encrypted and not copy.is_encrypted:
            yield f"{name} is not encrypted."
        elif not copy.is_volume and copy.properties.get("canmount") != "noauto":
            yield f"{name} could mount by itself."
