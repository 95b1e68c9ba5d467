from steps.attach.run import Attaching
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.errors import Failure, Refused
from zinstall.planner import commands


class Prerequisites(Node[Attaching]):
    name = "prerequisites"
    title = "Check prerequisites"

    async def perform(self, run: Attaching) -> None:
        if run.layout.packages.host:
            await run.host.runner.run(command("apt-get", "update"), ok=None)
            try:
                await run.execute(commands.install_on_host(run.layout))
            except Failure as error:
                raise Refused(f"{error}\nNo disk was touched.") from None
