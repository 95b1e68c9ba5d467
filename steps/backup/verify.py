from collections.abc import Iterable, Iterator

from steps.backup.records import update_replica
from steps.backup.run import BackingUp
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.backup import COMPLETE, Pair
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan
from zinstall.planner.health.faults import pool_faults
from zinstall.probe.health import probe_status
from zinstall.system import zfs


class Verify(DiskNode[BackingUp]):
    name = "verify"
    title = "Verify the replica"
    needs = ("replicate",)

    def commands(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        top = job.layout.root_pool.name
        yield zfs_commands.set_boot_dataset(top, f"{top}/ROOT_DATASET")
        yield zfs_commands.set_properties(top, {COMPLETE: "TIME"})

    async def perform(self, run: BackingUp) -> None:
        layout = run.layout
        if faults := [fault async for pair in run.pairs() for fault in _faults(run, pair)]:
            raise Failure("\n".join(["The backup is not whole.", *faults]))
        top, original = layout.root_pool.name, run.original.pools["rpool"]
        boots = await zfs.pool_property(run.host, original, "bootfs")
        if boots.startswith(f"{original}/"):
            await run.execute(
                zfs_commands.set_boot_dataset(top, top + boots.removeprefix(original))
            )
        await run.execute(
            zfs_commands.set_properties(top, {COMPLETE: run.moment}),
            *(zfs_commands.sync(pool.name) for pool in layout.pools),
        )
        for pool in layout.pools:
            if errors := pool_faults(await probe_status(run.host, pool.name)):
                lines = ["The backup disk has errors.", *(error.message for error in errors)]
                raise Failure("\n".join(lines))
        update_replica(run.state, top, last_backup=run.moment, holds=run.original.taken_along)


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
