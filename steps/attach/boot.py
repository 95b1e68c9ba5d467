import contextlib
from collections.abc import Iterable, Iterator

from steps.attach.run import Attaching
from steps.boot.audit import grub_faults
from steps.boot.handover import mark_committed
from steps.boot.loaders import copy_sheet
from steps.boot.new_disks import FOR_ENVIRONMENTS, bootable_commands, make_bootable
from steps.common.run import DiskNode
from steps.common.system_record import awaits_commit, keep_record
from steps.common.target import EFI_OPTIONS, disabling_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.job import AttachJob
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.paths import TARGET_EFI
from zinstall.model.plan import Plan
from zinstall.system import efi, systemd
from zinstall.system.mounts import mounted
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree


class Boot(DiskNode[Attaching]):
    name = "boot"
    title = "Make it bootable"
    needs = ("resilver",)

    def commands(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        yield from bootable_commands(job, plan, None)
        yield from FOR_ENVIRONMENTS if job.layout.has_environments else ()
        yield from remounting_commands(job.layout) if job.attachment.replaces else ()

    def commands_if_needed(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return disabling_commands(plan)

    async def perform(self, run: Attaching) -> None:
        if faults := [fault.message for fault in await grub_faults(await make_bootable(run))]:
            await run.target.disable_loaders()
            raise Failure("\n".join(["The new disk holds the pools, but would not boot.", *faults]))
        if run.origin.hands_over and not awaits_commit(Tree(run.host.root)):
            # The old system looks for these on whichever disk is left.
            mark_committed(run.host, [*run.target.efi_folders.values()], run.journal.boot_guid)
        if run.layout.has_environments:
            await run.execute(*FOR_ENVIRONMENTS)
        await renew_sheets(run, run.layout.disks[:-1])
        if replaced := run.job.attachment.replaces:
            await remount_efi(run, replaced)
        keep_record(run.host, run.journal)


async def remount_efi(run: Attaching, gone: TargetDisk) -> None:
    """fstab now names the EFI partition of a disk that stays."""
    if run.layout.firmware == "uefi":
        await efi.remove_entries_on(run.host, gone.partition("efi").guid)
    await systemd.stop_units(run.host, ["boot-efi.mount"])
    await systemd.start_units(run.host, ["boot-efi.mount"])


def remounting_commands(layout: Layout) -> Iterator[Command]:
    if layout.firmware == "uefi":
        yield efi.removing_command("ENTRY_OF_REPLACED_DISK")
    for verb in ("stop", "start"):
        yield command("systemctl", verb, "--", "boot-efi.mount")


async def renew_sheets(run: Attaching, disks: Iterable[TargetDisk]) -> None:
    """One that stays behind still opens its own disk, so a failure here stops nothing."""
    folder = f"{TARGET_EFI}-other"
    for disk in disks:
        with contextlib.suppress(CommandFailed, OSError):
            if run.host.path(device := disk.partition("efi").path).exists():
                async with mounted(run.host, device, folder, *EFI_OPTIONS):
                    copy_sheet(run.new_system, folder)
