import contextlib

from steps.attach.run import Attaching
from steps.boot.loaders import configure_grub, install_loaders, leave_sheet, loader_faults
from steps.common.target import EFI_OPTIONS
from zinstall.engine.node import Node
from zinstall.model.errors import Failure
from zinstall.model.paths import TARGET_EFI
from zinstall.system import efi, systemd
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed


class Boot(Node[Attaching]):
    name = "boot"
    title = "Make it bootable"

    async def perform(self, run: Attaching) -> None:
        await configure_grub(run)
        disks = await install_loaders(run)
        newest = run.machine.kernels[-1].version
        if faults := [fault async for fault in loader_faults(run, disks, newest)]:
            await run.target.disable_loaders()
            raise Failure("\n".join(["The new disk holds the pools, but would not boot.", *faults]))
        await _renew_other_sheets(run)
        if run.layout.attachment and (replaced := run.layout.attachment.replaces):
            if run.layout.firmware == "uefi":
                await efi.remove_entries_on(run.host, replaced.partition("efi").guid)
            # fstab now names the EFI partition of a disk that is there.
            await systemd.stop_units(run.host, ["boot-efi.mount"])
            await systemd.start_units(run.host, ["boot-efi.mount"])


async def _renew_other_sheets(run: Attaching) -> None:
    """One that stays behind still opens its own disk, so a failure here stops nothing."""
    folder = f"{TARGET_EFI}-other"
    for disk in run.layout.disks[:-1]:
        with contextlib.suppress(CommandFailed, OSError):
            if run.host.path(device := disk.partition("efi").path).exists():
                async with mounted(run.host, device, folder, *EFI_OPTIONS):
                    leave_sheet(run, folder)
