from steps.convert.run import Conversion
from zinstall.engine.node import Node


class Snapshot(Node[Conversion]):
    name = "snapshot"
    title = "Snapshot @install"

    async def is_present(self, run: Conversion) -> bool:
        return await run.target.has_snapshots("install")

    async def perform(self, run: Conversion) -> None:
        await run.target.take_snapshots("install")
