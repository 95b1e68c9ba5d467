from collections.abc import Iterable

from steps.common.pools import (
    NewPools,
    create_pools,
    open_pools,
    opening_commands,
)
from steps.convert.booted import guard_booted, setting_aside_commands
from steps.convert.run import Conversion
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.system import zfs


class Pools(NewPools[Conversion]):
    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return [*opening_commands(job), *setting_aside_commands(job.layout, plan)]

    async def is_present(self, run: Conversion) -> bool:
        await open_pools(run, "Run `zinstall abort` and start again.")
        if len(await zfs.pool_members(run.host, run.layout.root_pool.name)) > len(run.layout.disks):
            raise Refused(
                "A disk was attached to the new system's pools, so this run no longer describes "
                "them, and cannot copy onto them."
            )
        await guard_booted(run)
        return True

    async def perform(self, run: Conversion) -> None:
        await create_pools(run)
        await guard_booted(run)
