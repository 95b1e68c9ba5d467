from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.restore.run import Restoration
from zinstall.model.command import Command
from zinstall.model.job import RestoreJob
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.system import efi


class Export(DiskNode[Restoration]):
    name = "export"
    title = "Export the pools"
    needs = ("audit",)

    def commands(self, job: RestoreJob, plan: Plan) -> Iterable[Command]:
        return map(commands.export, reversed(job.layout.pools))

    async def perform(self, run: Restoration) -> None:
        await run.target.release()
        if run.journal.firmware_entry:
            guids = (disk.partition("efi").guid for disk in run.layout.disks)
            efi.put_first(run.host, [n for guid in guids for n in efi.entries_on(run.host, guid)])
