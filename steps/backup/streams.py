"""Sending one dataset: by syncoid, and by a plain pipe where that would go wrong."""

from collections.abc import Iterator

from steps.backup.run import BackingUp
from zinstall.model import zfs_commands
from zinstall.model.backup import Pair, StoredDataset
from zinstall.model.command import Command, command
from zinstall.model.job import BackupJob
from zinstall.planner.backup.replication import (
    bridges,
    is_in_order,
    parent_of,
    rate_text,
    syncoid_command,
    to_replicate,
)
from zinstall.probe.datasets import probe_datasets
from zinstall.system import ssh, zfs
from zinstall.system.runner import CommandFailed


async def bridge_sizes(run: BackingUp, pair: Pair) -> dict[str, int]:
    """A snapshot's own figure counts from the one before it, which can be much older."""
    sizes = {}
    for dataset in to_replicate(pair.source):
        streams = bridges(dataset, pair.replica.get(dataset.path), bool(run.job.far))
        if dataset.bookmarks and streams and (size := await zfs.stream_size(run.host, streams[0])):
            sizes[dataset.path] = size
    return sizes


async def send(run: BackingUp, pair: Pair, dataset: StoredDataset, origin: str) -> None:
    name, copy = f"{pair.replica_pool}/{dataset.path}", pair.replica.get(dataset.path)
    if copy and copy.is_partial and (dataset.bookmarks or not is_in_order(dataset)):
        copy = await _take_up(run, copy)
    # A dataset inherits its parent's key, which the destination lacks, unless it is told not to.
    parent = pair.source.get(parent_of(dataset.path))
    is_below_key = parent and parent.is_encrypted and (parent.path or not run.job.far)
    stays_plain = is_below_key and not dataset.is_encrypted and not (copy and copy.snapshots)
    base = f"{origin}@{dataset.origin_snapshot}" if origin and not stays_plain else ""
    settings = {} if copy or dataset.is_volume else {"canmount": "noauto"}
    settings |= {"encryption": "off"} if stays_plain else {}
    for sending in bridges(dataset, copy, bool(run.job.far), base):
        await _pipe(run, sending, name, settings)
        if sending.argv[-1].endswith(f"@{run.snapshot}"):
            return
        settings = {}
    if not stays_plain:
        await _syncoid(run, dataset, name, origin)
        return
    try:
        await _syncoid(run, dataset, name, origin, stays_plain=True)
    except CommandFailed:
        # syncoid gives every stream the same options. ZFS takes this one only for a whole first
        # stream: not for a later or a resumed one. For a clone's, syncoid sends the whole dataset.
        if not await zfs.exists(run.there, name):
            raise
        await _syncoid(run, dataset, name)


async def _take_up(run: BackingUp, copy: StoredDataset) -> StoredDataset | None:
    """Ends a stream that was cut short, or drops it if its snapshot is gone."""
    token = await zfs.dataset_property(run.there, copy.name, "receive_resume_token")
    if await zfs.stream_size(run.host, sending := zfs_commands.resume_send(token)) is None:
        await run.execute_there(zfs_commands.abandon_receive(copy.name))
    else:
        await _pipe(run, sending, copy.name, {})
    if not await zfs.exists(run.there, copy.name):
        return None
    return (await probe_datasets(run.there, copy.name))[""]


async def _pipe(run: BackingUp, sending: Command, name: str, settings: dict[str, str]) -> None:
    # An old boot pool lacks the feature that keeps half a stream.
    pool = name.partition("/")[0]
    is_resumable = bool(run.job.far) or pool != run.job.tops["bpool"]
    receiving = zfs_commands.receive(name, settings, is_resumable, rolling_back=True)
    await run.host.runner.pipe(sending, *_throttle(run.job), ssh.relayed(run.job.far, receiving))


def _throttle(job: BackupJob) -> list[Command]:
    return [command("mbuffer", "-q", "-m", "16M", "-R", rate_text(job))] * bool(job.replica_of.rate)


async def _syncoid(
    run: BackingUp, dataset: StoredDataset, name: str, origin: str = "", stays_plain: bool = False
) -> None:
    far = run.job.far
    target = f"{ssh.RELAYED}:{name}" if far else name
    sending = syncoid_command(run.job, dataset, target, origin, stays_plain)
    await run.execute(ssh.through_relay(run.host, far, sending) if far else sending)


def piping_commands(job: BackupJob) -> Iterator[Command]:
    """What `send` runs where it does without syncoid."""
    yield zfs_commands.send("SNAPSHOT", "OPTIONS", "BOOKMARK")
    yield zfs_commands.resume_send("TOKEN")
    yield from _throttle(job)
    yield from (zfs_commands.receive("COPY", {}, each, True) for each in (True, False))
    yield zfs_commands.abandon_receive("COPY")
