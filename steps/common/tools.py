from collections.abc import Iterable

from steps.common.run import DiskNode, DiskRun
from zinstall.model.command import Command
from zinstall.model.errors import Failure, Refused
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.system.host import Host


async def install(host: Host, packages: Iterable[str]) -> None:
    await host.runner.run(commands.update_package_lists(), ok=None)
    await host.runner.run(commands.install_packages(packages))


class Tools(DiskNode[DiskRun]):
    """Installs what a converted system lacks for the run."""

    name = "prerequisites"
    title = "Check prerequisites"
    needs = ()

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        if job.packages.host:
            yield commands.update_package_lists()
            yield commands.install_packages(job.packages.host)

    async def perform(self, run: DiskRun) -> None:
        if run.job.packages.host:
            try:
                await install(run.host, run.job.packages.host)
            except Failure as error:
                raise Refused(f"{error}\nNo disk was touched.") from None
