"""Ending a backup, and ending with a destination."""

from collections.abc import Callable

from steps.backup.prune import drop_backup_snapshots, drop_bookmarks, originals_in
from steps.backup.records import known_replicas, record_replica
from steps.backup.run import usable_pools
from steps.backup.vault import Vault
from steps.common import system_record
from steps.common.target import Target
from steps.common.watch import require_live_pools
from zinstall.engine.state import State
from zinstall.model.errors import BadInput, Refused
from zinstall.model.journal import Journal
from zinstall.model.text import some_of
from zinstall.planner.backup.replication import snapshot_prefix


async def abort(state: State, journal: Journal, say: Callable[[str], None]) -> None:
    require_live_pools(state.host, journal)
    target = Target(state.host, journal.layout, journal.job.disks)
    if await target.find():
        await target.adopt_imported(journal.pool_guids)
        await target.release()
        say("The backup disk's pools are exported, and it can be unplugged.")
    state.save(journal.but(aborted=True))


def refuse_wiping_backups(state: State, journal: Journal) -> None:
    name = journal.layout.root_pool.name
    if any(known.name == name and known.last_backup for known in known_replicas(state)):
        raise Refused(
            "The disk holds finished backups, so an abort does not wipe it. To erase it for new "
            f"ones, begin with `zinstall backup --forget {name}`."
        )


async def forget(state: State, name: str) -> None:
    """Frees the room that the system's snapshots for it take. The destination is not touched."""
    known = {replica.name: replica for replica in known_replicas(state)}
    if name not in known:
        raise BadInput(f"There is no backup {name}. Known are: {some_of([*known]) or 'none'}.")
    prefix = snapshot_prefix(known[name].job.tag)
    system = system_record.known(state.host, State(state.host).load()).system
    own = [pool.name for pool in system.layout.pools] if system else []
    for pool in usable_pools(state.host) & {*own, *known[name].original.included}:
        datasets = await originals_in(state.host, pool)
        await drop_backup_snapshots(state.host, datasets, prefix)
        for dataset in datasets.values():
            await drop_bookmarks(state.host, dataset, prefix)
    record_replica(state, name, None)
    if system and system.layout.encrypted:
        await Vault(state.host, system.layout.root_pool.name).tidy(state)
