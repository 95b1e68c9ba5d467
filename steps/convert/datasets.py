from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.convert.run import Conversion
from zinstall.model import zfs_commands
from zinstall.model.command import Command
from zinstall.model.job import Job
from zinstall.model.layout import Dataset
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.system import zfs


class Datasets(DiskNode[Conversion]):
    name = "datasets"
    title = "Create the datasets"
    needs = ("pools",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        yield from map(commands.create_dataset, job.layout.datasets)
        yield zfs_commands.set_boot_dataset(job.layout.root_pool.name, job.layout.environment.root)

    async def is_present(self, run: Conversion) -> bool:
        if await _missing(run):
            return False
        await run.mount_target()
        return True

    async def perform(self, run: Conversion) -> None:
        await run.target.unlock(run.passphrase)
        await run.execute(*map(commands.create_dataset, await _missing(run)))
        await run.execute(
            zfs_commands.set_boot_dataset(run.layout.root_pool.name, run.layout.environment.root)
        )
        await run.mount_target()


async def _missing(run: Conversion) -> list[Dataset]:
    present = await zfs.list_names(
        run.host, "filesystem", *(pool.name for pool in run.layout.pools)
    )
    return [dataset for dataset in run.layout.datasets if dataset.name not in present]
