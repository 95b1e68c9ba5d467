"""Importing the pools, one by one and by GUID, and exporting them again."""

from steps.recover.importing import export, import_pool, members, take_back
from steps.recover.run import Recovery, RepeatedNode
from steps.recover.swapping import settle_cut_rollback
from steps.recover.volumes import open_volumes
from zinstall.model.errors import Failure, Refused
from zinstall.model.finding import warning
from zinstall.model.recovery import OpenPool, pool_of
from zinstall.probe.pools import last_use
from zinstall.system import zfs
from zinstall.system.mounts import list_mounts


class Import(RepeatedNode):
    name = "import"
    title = "Import the pools"

    async def perform(self, run: Recovery) -> None:
        for pool in await _ours(run) if run.opening.options.write else ():
            # Cut between the read-only look and the import that follows it.
            if await zfs.pool_property(run.host, pool.alias, "readonly") == "on":
                await export(run, pool)
        present = await run.opened.imported()
        main, *others = run.opening.pools
        if main not in present:
            await import_pool(run, main)
        for pool in (pool for pool in others if pool not in present):
            try:
                await import_pool(run, pool)
            except Refused as error:
                finding = warning("boot-pool", str(error), "/boot stays empty.")
                await run.remember(finding, replacing=finding.code)
                await run.update(opening=run.opening.but(pools=(main,)))
        if run.opening.options.write:
            try:
                await settle_cut_rollback(run)
            except Failure as error:
                finding = warning("half-way", f"A rollback cannot be finished: {error}", "")
                await run.remember(finding, replacing=finding.code)


class Export(RepeatedNode):
    name = "export"
    title = "Export the pools"

    async def perform(self, run: Recovery) -> None:
        opening = run.opening
        if opening.boot_id != run.host.boot_id and opening.options.write:
            await _take_back(run)
        for pool in reversed(await _ours(run)):
            await export(run, pool)
        if opening.options.write:
            await _require_exported(run)


async def _require_exported(run: Recovery) -> None:
    """After a crash, this machine may have imported the pools by itself."""
    guids = {pool.guid for pool in run.opening.pools}
    names = [pool.name for pool in await zfs.imported_pools(run.host) if pool.guid in guids]
    roots = {pool_of(mount.source) for mount in list_mounts(run.host) if mount.target == "/"}
    if names and not roots & set(names):
        raise Failure(
            f"This machine has imported {' and '.join(names)} since, so the disk cannot go yet. "
            f"Run `zpool export {' '.join(names)}`, then release again."
        )


async def _ours(run: Recovery) -> list[OpenPool]:
    """Not one that somebody else has imported since."""
    return [
        pool
        for pool in await run.opened.imported()
        if await zfs.pool_property(run.host, pool.alias, "altroot") == run.opening.at
    ]


async def _take_back(run: Recovery) -> None:
    """After a crash the pools still name this machine, and only an export clears that."""
    taken = {pool.guid for pool in await zfs.imported_pools(run.host)}
    await open_volumes(run)
    for pool in (pool for pool in run.opening.pools if pool.guid not in taken):
        if not (devices := await members(run, pool)):
            raise Refused(
                f"The disk with {pool.name} is not attached, and the pool was left open on it. "
                "Plug it in and release again. With --forget it stays so, and its own machine "
                "refuses it."
            )
        use = await last_use(run.host, devices)
        if use and not use.exported and use.host_id == run.opening.host_id:
            await take_back(run, pool)
