from collections.abc import Iterable
from typing import NoReturn

from steps.backup import files, streams
from steps.backup.room import make_room, shortfall
from steps.backup.run import BackingUp
from steps.common.metering import metered
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.backup import Pair, StoredDataset
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.job import BackupJob
from zinstall.model.layout import PoolRole
from zinstall.model.plan import Plan
from zinstall.planner.backup.included import files_holder, holder_commands, pools_holder
from zinstall.planner.backup.properties import property_changes, retirement
from zinstall.planner.backup.replication import (
    bytes_to_send,
    syncoid_command,
    to_replicate,
)
from zinstall.system import ssh, zfs
from zinstall.system.runner import CommandFailed


class Replicate(DiskNode[BackingUp]):
    name = "replicate"
    title = "Replicate"
    needs = ("snapshot",)

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        """Each dataset goes from a snapshot, by syncoid, or from a bookmark."""
        for pool in job.layout.pools:
            name, is_encrypted = job.replica_of.pools[pool.role], "encryption" in pool.properties
            original = StoredDataset(
                path="DATASET", name=f"{name}/DATASET", is_encrypted=is_encrypted
            )
            yield syncoid_command(job, original, f"{job.tops[pool.role]}/DATASET")
        yield from streams.piping_commands(job)
        yield from holder_commands(job).values()
        for name in job.replica_of.data_pools:
            copy = f"{job.tops['rpool']}/{pools_holder(job.tag)}/{name}[/DATASET]"
            yield command("syncoid", "OPTIONS", f"{name}[/DATASET]", copy)
        yield command("syncoid", "OPTIONS", "CLONE_OR_UNENCRYPTED_DATASET", "COPY")
        yield from files.copying_commands(job)
        for top in job.tops.values():
            yield zfs_commands.set_properties(f"{top}[/DATASET]", {"PROPERTY": "VALUE"})
            yield zfs_commands.revert(f"{top}[/DATASET]", "PROPERTY")
            yield zfs_commands.roll_back(f"{top}/DATASET@BACKUP", destroying_later=True)
            yield zfs_commands.destroy_when_free(f"{top}/DATASET@SNAPSHOTS_TO_MAKE_ROOM")
            yield zfs_commands.destroy(f"{top}/DATASET_TO_MAKE_ROOM", "clones")

    async def perform(self, run: BackingUp) -> None:
        pairs = [pair async for pair in run.pairs()]
        sizes = [bytes_to_send(pair, await streams.bridge_sizes(run, pair)) for pair in pairs]
        dues = [(p, await _due(run, p, size)) for p, size in zip(pairs, sizes, strict=True)]
        await make_room(run, dues)
        await _create_holders(run)
        async with metered(
            run.report, run.there, [*run.job.tops.values()], "Replicating", sum(sizes)
        ):
            for role, pair in zip(run.job.tops, pairs, strict=True):
                await _replicate(run, role, pair._replace(replica=await run.stored(role)))
        for pair in pairs:
            for path in pair.filesystems:
                await files.copy_filesystem(run, pair, path)


async def _due(run: BackingUp, pair: Pair, in_streams: int) -> int:
    most = in_streams + sum(files.most_to_copy(run, place) for place in pair.filesystems.values())
    if not pair.filesystems or not await shortfall(run, pair, most):
        return most
    return in_streams + sum([await files.bytes_to_copy(run, pair, p) for p in pair.filesystems])


async def _create_holders(run: BackingUp) -> None:
    for path, creating in holder_commands(run.job).items():
        if not await zfs.exists(run.there, f"{run.job.tops['rpool']}/{path}"):
            await run.execute_there(creating)


async def _replicate(run: BackingUp, role: PoolRole, pair: Pair) -> None:
    arrived: set[str] = set()
    # Without those that were made since the snapshot.
    for dataset in (d for d in to_replicate(pair.source) if d.snapshot(run.snapshot)):
        is_new = dataset.path not in pair.replica
        origin = pair.source[dataset.origin].name if is_new and dataset.origin in arrived else ""
        try:
            await streams.send(run, pair, dataset, origin)
        except CommandFailed as error:
            if not await zfs.exists(run.host, dataset.name):
                continue  # destroyed meanwhile, as a container's layers are
            await _explain(run, error, f"{pair.replica_pool}/{dataset.path}")
        arrived.add(dataset.path)
    # What is included has a place of its own, and so may mount for as long as it is there.
    holders = pools_holder(run.job.tag), files_holder(run.job.tag)
    for path, copy in (await run.stored(role)).items():
        # syncoid also sends later snapshots, which would put this dataset ahead of the others.
        if path in arrived and run.snapshot in [each.name for each in copy.snapshots[:-1]]:
            await run.execute_there(
                zfs_commands.roll_back(f"{copy.name}@{run.snapshot}", destroying_later=True)
            )
        if path in arrived or not path:
            await _align(run, pair.source[path], copy)
        elif not path.startswith(holders) and (retiring := retirement(copy)):
            await run.execute_there(zfs_commands.set_properties(copy.name, retiring))


async def _explain(run: BackingUp, error: CommandFailed, name: str) -> NoReturn:
    far, said = run.job.far, error.result.err + error.result.out
    if far:
        await ssh.require_connection(run.host, far)
    if "out of space" in said or "quota exceeded" in said:
        full = f"{far.address} is full" if far else "The backup disk is full"
        advice = "Give it more room" if far else "Use a larger one"
        raise Failure(f"{full}, at {name}. {advice}. The earlier backups are whole.") from None
    # syncoid puts the words of `zfs receive` on its output, and its own on the errors.
    raise Failure(f"{error.result.out.strip()}\n{error}".strip()) from None


async def _align(run: BackingUp, original: StoredDataset, copy: StoredDataset) -> None:
    settings, surplus = property_changes(original, copy, bool(run.job.far))
    # By itself and first: a new mount point would mount a dataset that is still allowed to.
    if canmount := settings.pop("canmount", None):
        await run.execute_there(zfs_commands.set_properties(copy.name, {"canmount": canmount}))
    await run.execute_there(*(zfs_commands.revert(copy.name, key) for key in surplus))
    if settings:
        await run.execute_there(zfs_commands.set_properties(copy.name, settings))
