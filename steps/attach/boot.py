from steps.attach.run import Attaching
from steps.common.loaders import configure_grub, install_loaders, loader_faults
from zinstall.engine.node import Node
from zinstall.model.errors import Failure
from zinstall.system import efi, systemd


class Boot(Node[Attaching]):
    name = "boot"
    title = "Make it bootable"

    async def perform(self, run: Attaching) -> None:
        await configure_grub(run)
        await install_loaders(run)
        newest = run.machine.kernels[-1].version
        if faults := [fault async for fault in loader_faults(run, newest)]:
            await run.target.disable_loaders()
            raise Failure("\n".join(["The new disk holds the pools, but would not boot.", *faults]))
        if run.layout.attachment and (replaced := run.layout.attachment.replaces):
            if run.layout.firmware == "uefi":
                await efi.remove_entries_on(run.host, replaced.partition("efi").guid)
            # fstab now names the EFI partition of a disk that is there.
            await systemd.stop_units(run.host, ["boot-efi.mount"])
            await systemd.start_units(run.host, ["boot-efi.mount"])
