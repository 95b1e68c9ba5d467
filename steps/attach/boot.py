import contextlib
from collections.abc import Iterable

from steps.attach.run import Attaching
from steps.boot.loaders import (
    configure_grub,
    install_loaders,
    installing_commands,
    leave_sheet,
    loader_faults,
)
from steps.common.run import DiskNode
from steps.common.target import EFI_OPTIONS, disabling_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.paths import TARGET_EFI
from zinstall.model.plan import Layout, Plan
from zinstall.system import efi, systemd
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed


class Boot(DiskNode[Attaching]):
    name = "boot"
    title = "Make it bootable"
    needs = ("resilver",)

    def commands(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        yield from installing_commands(layout, plan, None)
        if layout.attachment and layout.attachment.replaces:
            if layout.firmware == "uefi":
                yield efi.removing_command("ENTRY_OF_REPLACED_DISK")
            for verb in ("stop", "start"):
                yield command("systemctl", verb, "--", "boot-efi.mount")

    def commands_if_needed(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        return disabling_commands(plan)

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
