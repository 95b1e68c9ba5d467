from collections.abc import Iterable

from steps.common.metering import metered
from steps.common.run import DiskNode
from steps.restore.run import Restoration
from zinstall.model import zfs_commands
from zinstall.model.backup import StoredPool
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.job import RestoreJob
from zinstall.model.layout import PoolPlan
from zinstall.model.plan import Plan
from zinstall.planner.backup.catalog import Stream
from zinstall.planner.backup.replication import parent_of
from zinstall.probe.datasets import probe_datasets
from zinstall.system import ssh, zfs
from zinstall.system.runner import CommandFailed


class Receive(DiskNode[Restoration]):
    name = "receive"
    title = "Receive the datasets"
    needs = ("pools",)

    def commands(self, job: RestoreJob, plan: Plan) -> Iterable[Command]:
        yield zfs_commands.send(f"COPY@{job.restoring.snapshot}", "OPTIONS")
        for pool in job.layout.pools:
            yield zfs_commands.receive(f"{pool.name}/DATASET", {}, pool.role == "rpool")

    def commands_if_needed(self, job: RestoreJob, plan: Plan) -> Iterable[Command]:
        yield zfs_commands.resume_send("TOKEN")

    async def perform(self, run: Restoration) -> None:
        pools, snapshot = run.layout.pools, run.job.restoring.snapshot
        streams = {pool.name: [*run.backup.catalog.streams(pool.role, snapshot)] for pool in pools}
        size = sum(stream.size for each in streams.values() for stream in each)
        left = max(size - await zfs.bytes_used(run.host, *streams), 1)
        async with metered(run.report, run.host, [*streams], "Restoring", left):
            for pool in pools:
                present = await probe_datasets(run.host, pool.name)
                for stream in streams[pool.name]:
                    await _receive(run, pool, stream, present)
        for pool in pools:
            await _verify(run, pool, streams[pool.name])


async def _receive(run: Restoration, pool: PoolPlan, stream: Stream, before: StoredPool) -> None:
    backup, copy = run.backup, stream.copy
    name, begun = f"{pool.name}/{copy.path}", before.get(copy.path)
    if begun and begun.snapshot(stream.snapshot):
        return
    sending, settings = backup.sending(copy, stream.snapshot, stream.base), {}
    token = await zfs.dataset_property(run.host, name, "receive_resume_token") if begun else "-"
    if token != "-":
        sending = backup.relayed(zfs_commands.resume_send(token))
    elif not stream.base and not backup.is_raw(copy):
        parent = f"{pool.name}/{parent_of(copy.path)}".rstrip("/")
        if await zfs.dataset_property(run.host, parent, "encryption") != "off":
            settings = {"encryption": "off"}
    try:
        # An old boot pool lacks the feature that keeps half a stream.
        await run.host.runner.pipe(
            sending, zfs_commands.receive(name, settings, pool.role == "rpool")
        )
    except CommandFailed as error:
        if far := run.job.restoring.source.far:
            await ssh.require_connection(run.host, far)
        if "out of space" in error.result.err:
            raise Failure(f"{pool.name} is full, at {name}. Abort, and use larger disks.") from None
        raise


async def _verify(run: Restoration, pool: PoolPlan, streams: list[Stream]) -> None:
    """A receive checks the stream's checksums, so a snapshot with the same GUID is the same."""
    present = await probe_datasets(run.host, pool.name)
    for copy, snapshot, _, _ in streams:
        sent, dataset = copy.snapshot(snapshot), present.get(copy.path)
        if not (sent and dataset and sent.guid in (each.guid for each in dataset.snapshots)):
            raise Failure(f"{pool.name}/{copy.path}@{snapshot} is not what the backup has.")
        if dataset.is_encrypted != run.backup.is_raw(copy):
            raise Failure(f"{dataset.name} is not encrypted as it was.")
