"""What was done in the new pools after the conversion, and so exists nowhere else."""

from steps.common.target import Target
from steps.common.watch import require_live_pools
from steps.convert.run import require_source
from zinstall.model.errors import Failure, HoldsWork
from zinstall.model.journal import Journal
from zinstall.model.layout import Layout
from zinstall.model.paths import STATE_FOLDER, TARGET_ROOT, is_within
from zinstall.model.text import some_of
from zinstall.probe.machine import probe_machine
from zinstall.system import block, zfs
from zinstall.system.host import Host
from zinstall.system.zfs_diff import Change, changes_since

_SHOWN = 20
_OWN_SNAPSHOTS = ("", "copied", "install")
_HIDDEN = "cannot be examined"


async def written_since_install(host: Host, target: Target, layout: Layout) -> list[Change] | None:
    """Of a mounted target. None if that cannot be told."""
    taken = await target.snapshots("install")
    mounted = (s for s in taken if s.partition("@")[0] in layout.mounted_datasets.values())
    changes = await changes_since(host, mounted, TARGET_ROOT)
    if changes is None:
        return None
    # The run itself leaves its records there after the snapshot.
    own = f"/{target.tree.path(STATE_FOLDER).relative_to(target.tree.root)}"
    return [change for change in changes if not is_within(change.path, own)]


def changes_text(changes: list[Change]) -> str:
    return some_of([*map(str, changes)], _SHOWN)


async def refuse_wiping_work(host: Host, journal: Journal) -> None:
    if not journal.node("boot").attempts:
        return
    disk = journal.layout.disks[0]
    if disk.is_shared and "TYPE" not in await block.signature(host, disk.partition("rpool").path):
        return  # an earlier abort has come this far
    require_source(await probe_machine(host, quick=True), journal.job)
    require_live_pools(host, journal)
    target = Target(host, journal.layout, journal.job.disks)
    try:
        cause = await sign_of_work(host, target, journal)
    except Failure:
        cause = _HIDDEN
    finally:
        await target.release()
    if cause:
        raise HoldsWork(f"The new system {cause}, so it may hold work that is nowhere else.")


async def sign_of_work(host: Host, target: Target, journal: Journal) -> str | None:
    layout = journal.layout
    await target.import_pools(journal.pool_guids)
    if await target.has_booted():
        return "has been booted"
    pools = [pool.name for pool in layout.pools]
    planned = {*pools, *(dataset.name for dataset in layout.datasets)}
    added = [
        name
        for kind in ("filesystem,volume", "snapshot")
        for name in await zfs.list_names(host, kind, *pools)
        if name.partition("@")[0] not in planned or name.partition("@")[2] not in _OWN_SNAPSHOTS
    ]
    if added:
        return f"has gained datasets or snapshots ({some_of(added, _SHOWN)})"
    if not await target.snapshots("install"):
        return None
    if await zfs.dataset_property(host, layout.root_pool.name, "keystatus") == "unavailable":
        return f"is encrypted and {_HIDDEN}"
    await target.mount()
    changes = await written_since_install(host, target, layout)
    if changes is None:
        return _HIDDEN
    return f"has been written to ({changes_text(changes)})" if changes else None
