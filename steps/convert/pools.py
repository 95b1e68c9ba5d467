from steps.common import luks
from steps.convert.booted import guard_booted
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.errors import Refused
from zinstall.model.plan import PoolPlan
from zinstall.planner import commands
from zinstall.system import block, zfs
from zinstall.system.runner import CommandFailed


class Pools(Node[Conversion]):
    name = "pools"
    title = "Create the pools"

    async def is_present(self, run: Conversion) -> bool:
        await luks.unlock(run.host, run.layout, run.passphrase)
        for pool in run.layout.pools:
            if await run.target.label_guid(pool) != run.journal.pool_guids.get(pool.name, ""):
                raise Refused(
                    f"The pool {pool.name} is no longer on the target disk. "
                    "Run `zinstall abort` and start again."
                )
        await run.target.import_pools(run.journal.pool_guids)
        if len(await zfs.pool_members(run.host, run.layout.root_pool.name)) > len(run.layout.disks):
            raise Refused(
                "A disk was attached to the new system's pools, so this run no longer describes "
                "them, and cannot copy onto them."
            )
        await guard_booted(run)
        return True

    async def perform(self, run: Conversion) -> None:
        if run.layout.luks and run.journal.passphrase_is_new:
            # An empty pool of a killed attempt may be there, behind another passphrase.
            await run.target.adopt_imported(run.journal.pool_guids)
            await run.target.release()
            await luks.create(run.host, run.layout, run.passphrase)
        await luks.unlock(run.host, run.layout, run.passphrase)
        for pool in run.layout.pools:
            if not await _take_over(run, pool):
                await block.settle(run.host)
                await run.execute(commands.create_pool(run.layout, pool))
                run.target.holds(pool)
            guid = await zfs.pool_property(run.host, pool.name, "guid")
            await run.update(pool_guids=run.journal.pool_guids | {pool.name: guid})
        await guard_booted(run)


async def _take_over(run: Conversion, pool: PoolPlan) -> bool:
    """Keep a pool that an earlier attempt made. One that was cut mid-creation is made again."""
    if (guid := await run.target.label_guid(pool)) is None:
        return False
    try:
        await run.target.import_pool(pool, guid)
    except CommandFailed:
        if pool.name in run.journal.pool_guids:
            raise
        return False
    return True
