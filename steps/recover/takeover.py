"""Making the replica on a backup disk a system of its own."""

import contextlib
import re

from steps.backup.records import REPLICAS, read_replicas, write_replicas
from steps.boot import initramfs
from steps.boot.loaders import prepare_upgrades, write_grub_defaults
from steps.boot.pool_files import MOUNT_CACHES, enable_pool_units, write_mount_cache
from steps.common import swap
from steps.common.install_self import INSTALLED_AS, install_zinstall
from steps.common.system_record import RECORD, described_by, write_record
from steps.recover.run import Recovery
from steps.recover.system import RecoveredSystem
from zinstall.engine.state import read_as
from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT, KEPT_KEY, Replica
from zinstall.model.environments import Start
from zinstall.model.errors import Refused, Unreadable
from zinstall.model.finding import warning
from zinstall.model.journal import Journal
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.model.leftovers import Leftover
from zinstall.model.paths import BACKUP_FOLDER, STATE_FOLDER
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import some_of
from zinstall.planner.backup import takeover
from zinstall.planner.backup.properties import NO_DEVICES, kept_properties
from zinstall.planner.boot import tables
from zinstall.planner.environments import places
from zinstall.planner.text.sheet import KEPT_SHEET, recovery_sheet
from zinstall.planner.upkeep import SANOID
from zinstall.probe.datasets import probe_datasets
from zinstall.system import block, zfs
from zinstall.system.tree import Tree
from zinstall.system.zfs import POOL_CACHE

_JOURNAL = f"{STATE_FOLDER}/journal.json"
_TIMERS = "/etc/systemd/system/timers.target.wants"


def described_replica(recovered: RecoveredSystem) -> Replica:
    guids = {pool.guid for pool in recovered.journal.opening.pools}
    replicas = read_replicas(recovered.tree.path(REPLICAS))
    if found := next((r for r in replicas if {*r.pool_guids.values()} == guids), None):
        return found
    raise Refused(f"The backup's boot pool is not open, or {REPLICAS} in it lacks this disk.")


async def take_over(run: Recovery, recovered: RecoveredSystem) -> None:
    """Safe to repeat until `finish_takeover`."""
    replica, tree = described_replica(recovered), recovered.tree
    record = _record_of(recovered, replica)
    layout = record.layout
    # First: from here on, no backup may roll it back.
    await run.execute(
        zfs_commands.set_properties(run.opening.pools[0].alias, {BOOTED_PROPERTY: "yes"})
    )
    await _restore_datasets(run)
    paths = ("/etc/fstab", "/etc/crypttab", tables.ARRAYS)
    files = takeover.rewritten_tables({path: tree.read(path) for path in paths}, replica.job)
    files[SANOID] = takeover.with_new_names(tree.read(SANOID), replica.job)
    for path, text in files.items():
        if text != tree.read(path):
            tree.write(path, text)
    await _forget_old_pools(run, tree, takeover.new_names(replica.job))
    for pool in run.opening.pools:
        overridden = await run.opened.overridden(pool)
        await write_mount_cache(recovered.system, pool.name, pool.alias, overridden)
    await enable_pool_units(recovered.system, layout, replica.pool_guids)
    swap.start_array_at_boot(tree, layout)
    await swap.create_swap(run.host, layout, run.opening.at)
    initramfs.configure(tree, layout)
    if layout.has_environments:
        # The other states are set up for the original's pools.
        tree.write(places.START, places.start_text(Start(start=places.name_of(layout.environment))))
        tree.write(places.MENU, "")
    write_grub_defaults(tree, layout, record.origin)
    await prepare_upgrades(recovered.system, layout, await block.list_disks(recovered.system.host))
    if not tree.exists(RECORD):
        await _update_zinstall(run, tree)
    _leave_records(tree, record)


async def _update_zinstall(run: Recovery, tree: Tree) -> None:
    """A system without a record has a zinstall that would not know the one that it gets now."""
    is_copy = tree.exists(INSTALLED_AS) and not tree.entry(INSTALLED_AS).is_symlink()
    if not (is_copy and install_zinstall(tree, was_copied=False)):
        message = "The zinstall in this system may be too old to know its new pools."
        advice = "Upgrade it before you run `zinstall attach` or `zinstall backup` there."
        await run.remember(warning("old-zinstall", message, advice), replacing="old-zinstall")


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


async def _forget_old_pools(run: Recovery, tree: Tree, names: dict[str, str]) -> None:
    """Or else the old disk, if it ever came back, would be mounted over this one."""
    cached = {pool.name for pool in zfs.cached_pools(zfs.pool_cache(tree))}
    if cached & names.keys():
        if others := sorted(cached - names.keys()):
            message = f"The pool cache is set aside, and with it {some_of(others)}."
            advice = "After the first boot, import that once with `zpool import`."
            await run.remember(warning("data-pools", message, advice), replacing="data-pools")
        tree.path(POOL_CACHE).replace(tree.entry(f"{POOL_CACHE}.before-repair"))
    for old in names:
        tree.remove(f"{MOUNT_CACHES}/{old}")
    for unit in tree.names(_TIMERS):
        if (timer := re.fullmatch(r"(zfs-[\w-]+@)(.+)\.timer", unit)) and timer[2] in names:
            renamed = f"{_TIMERS}/{timer[1]}{names[timer[2]]}.timer"
            tree.entry(f"{_TIMERS}/{unit}").replace(tree.entry(renamed))


def _record_of(recovered: RecoveredSystem, replica: Replica) -> SystemRecord:
    """The original's old disks may still be there, with what only they hold."""
    tree, origin, earlier = recovered.tree, replica.job.origin, None
    with contextlib.suppress(Unreadable):
        earlier = read_as(SystemRecord, tree.path(RECORD))
    with contextlib.suppress(Unreadable):
        last = read_as(Journal, tree.path(_JOURNAL))
        if last and last.origin.source_uuid == origin.source_uuid:
            earlier = described_by(last)
    sources = {found.place: found.source for found in recovered.journal.mounted}
    unknown = Leftover(kind="unknown", names=(), uuids=tuple(sorted(origin.root_uuids)))
    return SystemRecord(
        layout=places.as_mounted(replica.layout.with_environment(recovered.environment), sources),
        origin=origin,
        pool_guids=replica.pool_guids,
        leftovers=earlier.leftovers if earlier else (unknown,),
        sources=earlier.sources if earlier else {},
    )


def _leave_records(tree: Tree, record: SystemRecord) -> None:
    write_record(tree, record)
    tree.write(KEPT_SHEET, recovery_sheet(record.layout, record.pool_guids))
    # Those runs were the original's. The snapshot caught the backup that made it under way.
    for journal in (_JOURNAL, f"{BACKUP_FOLDER}/journal.json"):
        tree.remove(journal)


async def finish_takeover(run: Recovery, recovered: RecoveredSystem) -> None:
    own = described_replica(recovered)
    for pool in (pool.alias for pool in run.opening.pools):
        datasets = (await probe_datasets(run.host, pool)).values()
        for mark in sorted({n for d in datasets for n in d.properties if n.startswith(KEPT)}):
            await run.execute(zfs_commands.inherit(pool, mark, recursive=True))
    path = recovered.tree.path(REPLICAS)
    write_replicas(path, tuple(replica for replica in read_replicas(path) if replica != own))
