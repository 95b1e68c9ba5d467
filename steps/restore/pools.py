from collections.abc import Iterable

from steps.common.pools import create_pools, creating_commands, open_pools, opening_commands
from steps.common.run import DiskNode, DiskRun
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.plan import Plan


class Pools(DiskNode[DiskRun]):
    name = "pools"
    title = "Create the pools"
    needs = ("partition",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        return creating_commands(job)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return opening_commands(job)

    async def is_present(self, run: DiskRun) -> bool:
        await open_pools(run, "Run `zinstall abort` and start again.")
        if await run.target.has_booted():
            raise Refused("The restored system has been started. `zinstall abort` ends this run.")
        return True

    async def perform(self, run: DiskRun) -> None:
        await create_pools(run)
