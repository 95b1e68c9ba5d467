from collections.abc import Iterable
from functools import partial

from steps.boot import running
from steps.boot.audit import audit
from steps.boot.handover import efi_folders, write_mark
from steps.boot.kernels import started_kernel
from steps.boot.loaders import BIOS_IMAGE
from steps.common.run import DiskNode
from steps.common.system_record import described_by
from steps.first_boot.commit import make_default, settle_boot_pool
from steps.reclaim.run import Reclaim
from steps.room.table import read_table, write_sectors
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import ReclaimJob
from zinstall.model.layout import Layout
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.environments import places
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
        in_the_way = {"", *(kernel.version for kernel in started_kernel(chain))}
        if faults := [fault.message for fault in await audit(chain) if fault.kernel in in_the_way]:
            raise Refused(f"The old system stays, since the new one may not boot. {faults[0]}")
        if run.job.moves and system.layout.luks:
            _require_plain_start(run, system.layout)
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
            # The updater then leaves GRUB alone, since it could not renew that image.
            async with efi_folders(host, system.layout.but(disks=(run.tail,))) as folders:
                write_mark(host, folders, f"{system.layout.bios_image}.placed", b"")
            run.note("The BIOS now starts the new system's GRUB.")


def _require_plain_start(run: Reclaim, layout: Layout) -> None:
    """Only the running system learns to unlock the new volume."""
    start = places.parse_start(run.host.read(places.START))
    running_name = layout.environment.root.rpartition("/")[2]
    if start.once or start.fallback or start.start not in ("", running_name):
        raise Refused(
            "A rollback or an upgrade still waits for its boot. Reboot, and then run "
            "`zinstall reclaim` again."
        )
