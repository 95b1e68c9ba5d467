import os
from collections.abc import Iterable

from steps.backup.run import BackingUp
from steps.common.run import DiskNode
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.job import BackupJob
from zinstall.model.paths import TARGET_EFI
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.environments.places import state_dataset, with_environments
from zinstall.planner.text.sheet import SHEET, recovery_sheet
from zinstall.system import zfs
from zinstall.system.files import write_atomically


class Export(DiskNode[BackingUp]):
    name = "export"
    title = "Export the pools"
    needs = ("prune",)

    def applies(self, job: BackupJob) -> bool:
        return not job.far

    def commands(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        return map(commands.export, reversed(job.layout.pools))

    async def perform(self, run: BackingUp) -> None:
        sheet = run.host.path(TARGET_EFI) / SHEET
        sheet.parent.mkdir(exist_ok=True)
        layout = run.layout
        if await zfs.exists(run.host, state_dataset(layout.root_pool.name)):
            layout = with_environments(layout)  # the system may have got them since its first
        text = recovery_sheet(layout, run.journal.pool_guids, is_backup=True)
        write_atomically(sheet, os.fsencode(text))
        await run.target.release()
        await run.target.close_efi()
        guids = run.journal.pool_guids.values()
        if left := [p.name for p in await zfs.imported_pools(run.host) if p.guid in guids]:
            raise Failure(f"{' and '.join(left)} is still imported.")
