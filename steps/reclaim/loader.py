from collections.abc import Iterable
from functools import partial

from steps.boot import running
from steps.boot.audit import audit
from steps.boot.loaders import BIOS_IMAGE
from steps.common.run import DiskNode
from steps.common.system_record import described_by
from steps.first_boot.commit import make_default, settle_boot_pool
from steps.reclaim.run import Reclaim
from steps.room.table import read_table, write_sectors
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import ReclaimJob
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.room.checks import risk_findings
from zinstall.system import boot_code, efi


class Loader(DiskNode[Reclaim]):
    name = "loader"
    title = "Check that the new system starts alone"
    needs = ()

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        if job.home and job.layout_before.starts_from_old_grub:
            yield commands.install_bios_grub(plan.erased[0].path, None, into_boot_code=False)

    async def perform(self, run: Reclaim) -> None:
        host, machine, system = run.host, run.machine, described_by(run.journal)
        chain = running.running_chain(host, machine, system, running.working_disks(machine, system))
        if faults := [fault.message for fault in await audit(chain) if not fault.kernel]:
            raise Refused(f"The old system stays, since the new one may not boot. {faults[0]}")
        if efi.is_in_use(host):
            guids = (disk.partition("efi").guid for disk in system.layout.disks)
            entries = {entry for guid in guids for entry in efi.entries_on(host, guid)}
            if entries.isdisjoint(efi.boot_order(host)):
                run.note(await make_default(host, machine, system))
        if not run.job.home:
            return
        disk = await run.disk()
        read_table(
            host, disk
        )  # one that cannot be changed is refused while the old system is whole
        present = next(each for each in machine.disks if each.path == disk.path)
        if risk := next(risk_findings(machine, present), None):
            raise Refused(str(risk))
        if not efi.is_in_use(host) and not run.tail.owns_boot_code:
            await run.execute(commands.install_bios_grub(disk.path, None, into_boot_code=False))
            await settle_boot_pool(host, system.layout)
            image = host.path(BIOS_IMAGE).read_bytes()
            write_sectors(host, disk, partial(boot_code.turning_to, image=image))
            run.note("The BIOS now starts the new system's GRUB.")
