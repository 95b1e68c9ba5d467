"""Making the replica on a backup disk a system of its own."""

from steps.backup.records import REPLICAS, change_list, read_replicas
from steps.boot.pool_files import write_mount_cache
from steps.common.moving_in import move_in, record_of
from steps.recover.run import Recovery
from steps.recover.system import RecoveredSystem
from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT, KEPT_KEY, Replica
from zinstall.model.errors import Refused
from zinstall.model.finding import warning
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.backup.properties import NO_DEVICES, kept_properties
from zinstall.planner.backup.takeover import Move
from zinstall.planner.environments import places
from zinstall.probe.datasets import probe_datasets


def described_replica(recovered: RecoveredSystem) -> Replica:
    guids = {pool.guid for pool in recovered.journal.opening.pools}
    replicas = read_replicas(recovered.tree.path(REPLICAS))
    if found := next(
        (r for r in replicas if r.job.disks and {*r.pool_guids.values()} == guids), None
    ):
        return found
    raise Refused(f"The backup's boot pool is not open, or {REPLICAS} in it lacks this disk.")


async def take_over(run: Recovery, recovered: RecoveredSystem) -> None:
    """Safe to repeat until `finish_takeover`."""
    replica = described_replica(recovered)
    record = _record_of(recovered, replica)
    # First: from here on, no backup may roll it back.
    await run.execute(
        zfs_commands.set_properties(run.opening.pools[0].alias, {BOOTED_PROPERTY: "yes"})
    )
    await _restore_datasets(run)
    for pool in run.opening.pools:
        overridden = await run.opened.overridden(pool)
        await write_mount_cache(recovered.system, pool.name, pool.alias, overridden)
    move = Move(replica.original.pools, replica.original.swap, record.layout)
    for finding in await move_in(recovered.system, move, record):
        await run.remember(finding, replacing=finding.code)


async def _restore_datasets(run: Recovery) -> None:
    apart = []
    for pool in (pool.alias for pool in run.opening.pools):
        for path, dataset in (await probe_datasets(run.host, pool)).items():
            if dataset.is_partial:
                await run.execute(zfs_commands.abandon_receive(f"{pool}/{path}"))
        await run.execute(*(zfs_commands.inherit(pool, name) for name in NO_DEVICES))
        for path, dataset in (await probe_datasets(run.host, pool)).items():
            name = f"{pool}/{path}".rstrip("/")
            # A raw stream makes each dataset its own encryption root, with a prompt at every boot.
            if KEPT_KEY in dataset.properties and not dataset.inherits_key:
                result = await run.host.attempt(*zfs_commands.inherit_key(name).argv)
                apart += [f"{run.opening.at_home(name)} keeps its own key"] * (not result.ok)
            for key, value in kept_properties(dataset).items():
                setting = zfs_commands.set_properties(name, {key: value})
                if not (await run.host.attempt(*setting.argv)).ok:
                    apart.append(f"{run.opening.at_home(name)} lacks {key}={value}")
    advice = "`zinstall recover shell` lets you mend that with `zfs change-key` or `zfs set`."
    found = [warning("restored", f"{some_of(apart)}.", advice)] if apart else []
    await run.remember(*found, replacing="restored")


def _record_of(recovered: RecoveredSystem, replica: Replica) -> SystemRecord:
    sources = {found.place: found.source for found in recovered.journal.mounted}
    layout = places.as_mounted(replica.layout.with_environment(recovered.environment), sources)
    return record_of(recovered.tree, layout, replica.job.origin, replica.pool_guids)


async def finish_takeover(run: Recovery, recovered: RecoveredSystem) -> None:
    own = described_replica(recovered)
    for pool in (pool.alias for pool in run.opening.pools):
        datasets = (await probe_datasets(run.host, pool)).values()
        for mark in sorted({n for d in datasets for n in d.properties if n.startswith(KEPT)}):
            await run.execute(zfs_commands.inherit(pool, mark, recursive=True))
    path = recovered.tree.path(REPLICAS)
    change_list(path, disks=tuple(replica for replica in read_replicas(path) if replica != own))
