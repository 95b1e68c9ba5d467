from collections.abc import Iterable

from steps.attach.run import Attaching
from steps.attach.tables import update_tables
from steps.boot import initramfs
from steps.boot.image_keys import hidden_keys
from steps.common.run import DiskNode
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.plan import Layout, Plan


class Initramfs(DiskNode[Attaching]):
    name = "initramfs"
    title = "Update the boot configuration"
    needs = ("encrypt", "swap")

    def commands(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        return initramfs.building_commands(layout, plan, None) if layout.luks else ()

    def commands_if_needed(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        return initramfs.drafting_commands(layout, None) if layout.luks else ()

    async def perform(self, run: Attaching) -> None:
        await update_tables(run.host, run.layout)
        if run.layout.luks:
            keys = await hidden_keys(run.new_system, run.layout.initramfs)
            for kernel in run.machine.kernels:
                await initramfs.build(run, kernel, keys)
        if faults := await initramfs.faults(run, await run.target.disks()):
            raise Failure("\n".join(["The system would not boot from the new disk.", *faults]))
