from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.common.target import destroying_commands
from steps.convert.run import Conversion
from zinstall.model.command import Command
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.planner import commands


class Snapshot(DiskNode[Conversion]):
    name = "snapshot"
    title = "Snapshot @install"
    needs = ("audit",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        return (commands.snapshot(pool, "install") for pool in job.layout.pools)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return destroying_commands(job.layout, "install")

    async def is_present(self, run: Conversion) -> bool:
        return await run.target.has_snapshots("install")

    async def perform(self, run: Conversion) -> None:
        await run.target.take_snapshots("install")
