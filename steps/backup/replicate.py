import asyncio
import time
from collections.abc import Iterable
from functools import partial

from steps.backup import files
from steps.backup.room import make_room, shortfall
from steps.backup.run import BackingUp
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT_CANMOUNT, Pair, StoredDataset
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.event import Progress
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan
from zinstall.planner.backup.included import files_holder, holder_commands, pools_holder
from zinstall.planner.backup.properties import property_changes
from zinstall.planner.backup.replication import (
    bytes_to_send,
    parent_of,
    syncoid_command,
    to_replicate,
)
from zinstall.system import zfs
from zinstall.system.runner import CommandFailed

POLL_SECONDS = 2


class Replicate(DiskNode[BackingUp]):
    name = "replicate"
    title = "Replicate"
    needs = ("snapshot",)

    def commands(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        for pool in job.layout.pools:
            name, is_encrypted = job.replica_of.pools[pool.role], "encryption" in pool.properties
            original = StoredDataset(
                path="DATASET", name=f"{name}/DATASET", is_encrypted=is_encrypted
            )
            yield syncoid_command(original, f"{pool.name}/DATASET")

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        yield from holder_commands(job).values()
        for name in job.replica_of.data_pools:
            copy = f"{job.layout.root_pool.name}/{pools_holder(job.layout)}/{name}[/DATASET]"
            yield command("syncoid", "OPTIONS", f"{name}[/DATASET]", copy)
        yield command("syncoid", "OPTIONS", "CLONE_OR_UNENCRYPTED_DATASET", "COPY")
        yield from files.copying_commands(job)
        for pool in (pool.name for pool in job.layout.pools):
            yield zfs_commands.set_properties(f"{pool}[/DATASET]", {"PROPERTY": "VALUE"})
            yield zfs_commands.revert(f"{pool}[/DATASET]", "PROPERTY")
            yield zfs_commands.roll_back(f"{pool}/DATASET@BACKUP", destroying_later=True)
            yield zfs_commands.destroy_when_free(f"{pool}/DATASET@SNAPSHOTS_TO_MAKE_ROOM")
            yield zfs_commands.destroy(f"{pool}/DATASET_TO_MAKE_ROOM", "clones")

    async def perform(self, run: BackingUp) -> None:
        dues = [(pair, await _due(run, pair)) async for pair in run.pairs()]
        await make_room(run, dues)
        await _create_holders(run)
        await _send_streams(run)
        for pair, _ in dues:
            for path in pair.filesystems:
                await files.copy_filesystem(run, pair, path)


async def _send_streams(run: BackingUp) -> None:
    pairs = [pair async for pair in run.pairs()]
    meter = asyncio.create_task(_report(run, sum(map(bytes_to_send, pairs))))
    try:
        for pair in pairs:
            await _replicate(run, pair)
    finally:
        meter.cancel()
        await asyncio.gather(meter, return_exceptions=True)


async def _due(run: BackingUp, pair: Pair) -> int:
    streams = bytes_to_send(pair)
    most = streams + sum(files.most_to_copy(run, place) for place in pair.filesystems.values())
    if not await shortfall(run, pair, most):
        return most
    return streams + sum([await files.bytes_to_copy(run, pair, path) for path in pair.filesystems])


async def _create_holders(run: BackingUp) -> None:
    top = run.layout.root_pool.name
    for path, creating in holder_commands(run.job).items():
        if not await zfs.exists(run.host, f"{top}/{path}"):
            await run.execute(creating)


def _snapshotted(run: BackingUp, pair: Pair) -> list[StoredDataset]:
    """Without those that were made since."""
    wanted = to_replicate(pair.source)
    return [d for d in wanted if any(s.name == run.snapshot for s in d.snapshots)]


async def _report(run: BackingUp, total: int) -> None:
    async def used() -> int:
        names = (pool.name for pool in run.layout.pools)
        return sum([int(await zfs.dataset_property(run.host, name, "used")) for name in names])

    before, started = await used(), time.monotonic()
    while True:
        done = max(0, min(await used() - before, total))
        speed = done / (time.monotonic() - started) if done else None
        run.report(Progress(activity="Replicating", done=done, total=total, speed=speed))
        await asyncio.sleep(POLL_SECONDS)


async def _replicate(run: BackingUp, pair: Pair) -> None:
    await _align(run, pair.replica_pool, pair.source[""], pair.replica[""])
    arrived: set[str] = set()
    for dataset in _snapshotted(run, pair):
        name, is_new = f"{pair.replica_pool}/{dataset.path}", dataset.path not in pair.replica
        origin = pair.source[dataset.origin].name if is_new and dataset.origin in arrived else ""
        try:
            await _send(run, pair, dataset, origin)
        except CommandFailed as error:
            if not await zfs.exists(run.host, dataset.name):
                continue  # destroyed meanwhile, as a container's layers are
            if "out of space" in error.result.err + error.result.out:
                raise Failure(f"The backup disk is full, at {name}. Use a larger one.") from None
            # syncoid puts the words of `zfs receive` on its output, and its own on the errors.
            raise Failure(f"{error.result.out.strip()}\n{error}".strip()) from None
        copy = (await run.stored(name))[dataset.path]
        # syncoid also sends later snapshots, which would put this dataset ahead of the others.
        if run.snapshot in [snapshot.name for snapshot in copy.snapshots[:-1]]:
            await run.execute(
                zfs_commands.roll_back(f"{name}@{run.snapshot}", destroying_later=True)
            )
        await _align(run, name, dataset, copy)
        arrived.add(dataset.path)
    # What is included has a place of its own, and so may mount for as long as it is there.
    holders = pools_holder(run.layout), files_holder(run.layout)
    for path, copy in pair.replica.items():
        is_gone = path not in arrived and not path.startswith(holders)
        if is_gone and copy.properties.get(KEPT_CANMOUNT) == "on":
            await run.execute(zfs_commands.set_properties(copy.name, {KEPT_CANMOUNT: "noauto"}))


async def _send(run: BackingUp, pair: Pair, dataset: StoredDataset, origin: str) -> None:
    sending = partial(syncoid_command, dataset, f"{pair.replica_pool}/{dataset.path}")
    copy, parent = pair.replica.get(dataset.path), pair.source.get(parent_of(dataset.path))
    is_exception = parent and parent.is_encrypted and not dataset.is_encrypted
    if not is_exception or (copy and copy.snapshots):
        await run.execute(sending(origin))
        return
    try:
        await run.execute(sending(origin, stays_plain=True))
    except CommandFailed:
        # syncoid gives every stream the same options. ZFS takes this one only for a whole first
        # stream: not for a later or a resumed one. For a clone's, syncoid sends the whole dataset.
        if dataset.path not in await run.stored(pair.replica_pool):
            raise
        await run.execute(sending())


async def _align(run: BackingUp, name: str, original: StoredDataset, copy: StoredDataset) -> None:
    settings, surplus = property_changes(original, copy)
    # By itself and first: a new mount point would mount a dataset that is still allowed to.
    if canmount := settings.pop("canmount", None):
        await run.execute(zfs_commands.set_properties(name, {"canmount": canmount}))
    await run.execute(*(zfs_commands.revert(name, key) for key in surplus))
    if settings:
        await run.execute(zfs_commands.set_properties(name, settings))
