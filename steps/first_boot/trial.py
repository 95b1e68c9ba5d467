"""Has the firmware start the new system once. Whatever follows that boot is the old system."""

from steps.common.target import Target
from zinstall.model.errors import Refused
from zinstall.model.journal import Journal
from zinstall.planner.boot import boot_modes
from zinstall.planner.text.wording import bios_trial_text
from zinstall.system import efi
from zinstall.system.files import write_atomically
from zinstall.system.host import Host


async def arm_trial(host: Host, journal: Journal) -> None:
    layout = journal.layout
    if not efi.is_in_use(host):
        raise Refused(bios_trial_text(layout))
    first = layout.disks[0]
    target = Target(host, layout, [first])
    await target.disks()
    if not (entries := efi.entries_on(host, first.partition("efi").guid, layout.loader_folders)):
        raise Refused(
            "The firmware has no entry for the new disk. Choose the disk in its boot menu instead."
        )
    try:
        await target.open_efi()
        folder = target.efi_folders[first]
        if not host.path(f"{folder}/EFI/{layout.efi_name}").is_dir():
            raise Refused("The new disk has no boot loader. `zinstall sync` sets it up again.")
        flag = host.path(folder + boot_modes.TRIAL_FLAG)
        flag.parent.mkdir(exist_ok=True)
        write_atomically(flag, boot_modes.trial_flag())
    finally:
        await target.close_efi()
    efi.set_boot_next(host, entries[0])
