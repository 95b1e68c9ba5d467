from collections.abc import Iterable

from steps.attach.run import Attaching
from steps.attach.tables import update_tables
from steps.boot import initramfs
from steps.boot.image_keys import hidden_keys
from steps.boot.kernels import kernel_faults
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
        building = [] if job.layout.luks else initramfs.building_commands(job.layout, plan, None)
        return [*building, *initramfs.drafting_commands(job.layout, None)]

    async def perform(self, run: Attaching) -> None:
        await update_tables(run.host, run.layout)
        tree = run.new_system.tree
        # Without them, nothing would wait for the new disk.
        is_bare = not all(map(tree.exists, initramfs.settings_files(tree, run.layout)))
        if is_bare:
            initramfs.configure(tree, run.layout)
        # An earlier attempt may have written the settings, and not the images.
        is_repeat = run.journal.node(self.name).attempts > 1
        if run.layout.luks or is_bare or is_repeat:
            keys = await hidden_keys(run.new_system, run.layout.initramfs)
            for kernel in (kernel for kernel in run.machine.kernels if kernel.has_zfs):
                await initramfs.build(run, kernel, keys)
        found = await kernel_faults(await chain_of(run), only_started=True)
        if faults := [fault.message for fault in found]:
            raise Failure("\n".join(["The system would not boot from the new disk.", *faults]))
