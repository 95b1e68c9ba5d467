from steps.attach.run import Attaching
from steps.attach.tables import update_tables
from steps.boot import initramfs
from steps.boot.image_keys import hidden_keys
from zinstall.engine.node import Node
from zinstall.model.errors import Failure


class Initramfs(Node[Attaching]):
    name = "initramfs"
    title = "Update the boot configuration"

    async def perform(self, run: Attaching) -> None:
        await update_tables(run.host, run.layout)
        if run.layout.luks:
            keys = await hidden_keys(run.new_system, run.layout.initramfs)
            for kernel in run.machine.kernels:
                await initramfs.build(run, kernel, keys)
        if faults := await initramfs.faults(run, await run.target.disks()):
            raise Failure("\n".join(["The system would not boot from the new disk.", *faults]))
