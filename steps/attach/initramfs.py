from collections.abc import Iterable

from steps.attach.run import Attaching
from steps.attach.tables import update_tables
from steps.boot import initramfs
from steps.boot.image_keys import hidden_keys
from steps.boot.kernels import kernel_faults, started_kernel
from steps.boot.new_disks import chain_of
from steps.common.run import DiskNode
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.job import AttachJob
from zinstall.model.plan import Plan


class Initramfs(DiskNode[Attaching]):
    name = "initramfs"
    title = "Update the boot configuration"
    needs = ("encrypt", "swap")

    def commands(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return initramfs.building_commands(job.layout, plan, None) if job.layout.luks else ()

    def commands_if_needed(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return initramfs.drafting_commands(job.layout, None) if job.layout.luks else ()

    async def perform(self, run: Attaching) -> None:
        await update_tables(run.host, run.layout)
        if run.layout.luks:
            keys = await hidden_keys(run.new_system, run.layout.initramfs)
            for kernel in (kernel for kernel in run.machine.kernels if kernel.has_zfs):
                await initramfs.build(run, kernel, keys)
        chain = await chain_of(run)
        started = [kernel.version for kernel in started_kernel(chain)]
        if faults := [
            fault.message for fault in await kernel_faults(chain) if fault.kernel in started
        ]:
            raise Failure("\n".join(["The system would not boot from the new disk.", *faults]))
