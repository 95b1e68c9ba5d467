import asyncio
import time
from functools import partial

from steps.backup.prune import prune_replica
from steps.backup.run import BackingUp, Pair
from zinstall.engine.node import Node
from zinstall.model.backup import KEPT_CANMOUNT, StoredDataset
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.event import Progress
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


class Replicate(Node[BackingUp]):
    name = "replicate"
    title = "Replicate"

    async def perform(self, run: BackingUp) -> None:
        pairs = [pair async for pair in run.pairs()]
        for pair in pairs:
            if _due(run, pair) > await _bytes(run, pair.replica_pool, "available"):
                run.note("The disk is short of room, so only its latest backup is kept.")
                await prune_replica(run, pair, backups=1)
        meter = asyncio.create_task(_report(run, sum(_due(run, pair) for pair in pairs)))
        try:
            for pair in pairs:
                await _replicate(run, pair)
        finally:
            meter.cancel()
            await asyncio.gather(meter, return_exceptions=True)


def _snapshotted(run: BackingUp, pair: Pair) -> list[StoredDataset]:
    """Without those that were made since."""
    wanted = to_replicate(pair.source)
    return [d for d in wanted if any(s.name == run.snapshot for s in d.snapshots)]


def _due(run: BackingUp, pair: Pair) -> int:
    return sum(bytes_to_send(d, pair.replica.get(d.path)) for d in _snapshotted(run, pair))


async def _bytes(run: BackingUp, dataset: str, kind: str) -> int:
    return int(await zfs.dataset_property(run.host, dataset, kind))


async def _report(run: BackingUp, total: int) -> None:
    async def used() -> int:
        return sum([await _bytes(run, pool.name, "used") for pool in run.layout.pools])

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
        try:
            await _send(run, pair, dataset, as_clone=is_new and dataset.origin in arrived)
        except CommandFailed as error:
            if not (await run.host.attempt("zfs", "list", f"{pair.pool}/{dataset.path}")).ok:
                continue  # destroyed meanwhile, as a container's layers are
            if "out of space" in error.result.err + error.result.out:
                raise Failure(f"The backup disk is full, at {name}. Use a larger one.") from None
            raise
        copy = (await run.stored(name))[dataset.path]
        # syncoid also sends later snapshots, which would put this dataset ahead of the others.
        if run.snapshot in [snapshot.name for snapshot in copy.snapshots[:-1]]:
            await run.execute(command("zfs", "rollback", "-r", f"{name}@{run.snapshot}"))
        await _align(run, name, dataset, copy)
        arrived.add(dataset.path)
    for path, copy in pair.replica.items():
        if path not in arrived and copy.properties.get(KEPT_CANMOUNT) == "on":
            gone = f"{pair.replica_pool}/{path}"
            await run.execute(command("zfs", "set", f"{KEPT_CANMOUNT}=noauto", gone))


async def _send(run: BackingUp, pair: Pair, dataset: StoredDataset, as_clone: bool) -> None:
    sending = partial(syncoid_command, pair.pool, pair.replica_pool, dataset)
    copy = pair.replica.get(dataset.path)
    is_exception = pair.source[parent_of(dataset.path)].is_encrypted and not dataset.is_encrypted
    if not is_exception or (copy and copy.snapshots):
        await run.execute(sending(as_clone=as_clone))
        return
    try:
        await run.execute(sending(as_clone=as_clone, stays_plain=True))
    except CommandFailed:
        # syncoid gives every stream the same options, and ZFS takes this one only for the first.
        copy = (await run.stored(pair.replica_pool)).get(dataset.path)
        if not (copy and copy.snapshots):
            raise
        await run.execute(sending())


async def _align(run: BackingUp, name: str, original: StoredDataset, copy: StoredDataset) -> None:
    settings, surplus = property_changes(original, copy)
    # By itself and first: a new mount point would mount a dataset that is still allowed to.
    if canmount := settings.pop("canmount", None):
        await run.execute(command("zfs", "set", f"canmount={canmount}", name))
    # Without -S, ZFS refuses those that no dataset inherits, such as a quota or a context.
    await run.execute(*(command("zfs", "inherit", "-S", key, name) for key in surplus))
    if settings:
        await run.execute(command("zfs", "set", *(f"{k}={v}" for k, v in settings.items()), name))
