"""Making a run's pools, and finding them again."""

from collections.abc import Iterable

from steps.common import luks
from steps.common.run import DiskNode, DiskRun, Served
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.layout import PoolPlan
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.system import block, zfs
from zinstall.system.runner import CommandFailed


class NewPools(DiskNode[Served]):
    name = "pools"
    title = "Create the pools"
    needs = ("partition",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        return creating_commands(job)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return opening_commands(job)

    async def perform(self, run: Served) -> None:
        await create_pools(run)


async def open_pools(run: DiskRun, if_gone: str) -> None:
    await luks.unlock(run.host, run.job, run.passphrase)
    for pool in run.layout.pools:
        if await run.target.label_guid(pool) != run.journal.pool_guids.get(pool.name, ""):
            raise Refused(f"The pool {pool.name} is no longer on the target disk. {if_gone}")
    await run.target.import_pools(run.journal.pool_guids)


async def create_pools(run: DiskRun) -> None:
    if run.layout.luks and not run.journal.has_root_pool:
        # An empty pool of a killed attempt may be there, behind another passphrase.
        await run.target.adopt_imported(run.journal.pool_guids)
        await run.target.release()
        await luks.create(run.host, run.job, run.passphrase)
    await luks.unlock(run.host, run.job, run.passphrase)
    for pool in run.layout.pools:
        if not await _take_over(run, pool):
            await block.settle(run.host)
            await run.execute(commands.create_pool(run.layout, pool))
            run.target.holds(pool)
        guid = await zfs.pool_property(run.host, pool.name, "guid")
        await run.update(pool_guids=run.journal.pool_guids | {pool.name: guid})


async def _take_over(run: DiskRun, pool: PoolPlan) -> bool:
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


def creating_commands(job: Job) -> list[Command]:
    """What `create_pools` runs."""
    pools = (commands.create_pool(job.layout, pool) for pool in job.layout.pools)
    return [*luks.creating_commands(job), *pools]


def opening_commands(job: Job) -> list[Command]:
    """What `open_pools` runs."""
    volumes = [commands.open_luks(job.layout, disk) for disk in job.disks if job.layout.luks]
    return volumes + [commands.import_pool(job.layout, pool, "GUID") for pool in job.layout.pools]
