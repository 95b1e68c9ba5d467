from steps.common.run import DiskRun
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.errors import Failure, Refused
from zinstall.planner import commands


class Tools(Node[DiskRun]):
    """Installs what a converted system lacks for the run."""

    name = "prerequisites"
    title = "Check prerequisites"
    feeds_later_nodes = False

    async def perform(self, run: DiskRun) -> None:
        if run.layout.packages.host:
            await run.host.runner.run(command("apt-get", "update"), ok=None)
            try:
                await run.execute(commands.install_on_host(run.layout))
            except Failure as error:
                raise Refused(f"{error}\nNo disk was touched.") from None
