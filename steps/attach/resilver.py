from steps.common.members import await_resilver
from steps.common.run import DiskNode, DiskRun


class Resilver(DiskNode[DiskRun]):
    name = "resilver"
    title = "Resilver"
    needs = ("pools",)

    async def perform(self, run: DiskRun) -> None:
        for pool in run.layout.pools:
            await await_resilver(run, pool)
