"""Has the firmware start the new system once. Whatever follows that boot is the old system."""

from dataclasses import replace

from steps.boot.chain import own_chain
from steps.boot.firmware import NoEntry, ensure_entry
from steps.boot.handover import efi_folders, hand_over, write_mark
from steps.common.target import Disks, Target
from zinstall.model.errors import Refused
from zinstall.model.journal import Journal
from zinstall.planner.boot import boot_modes
from zinstall.planner.text.wording import bios_trial_text
from zinstall.probe.machine import probe_machine
from zinstall.system import efi
from zinstall.system.host import Host
from zinstall.system.installation import Installation


async def arm_trial(host: Host, journal: Journal) -> None:
    layout = journal.layout
    if layout.starts_from_old_grub:
        async with efi_folders(host, layout) as folders:
            write_mark(host, folders, boot_modes.TRIAL_FLAG, boot_modes.trial_flag())
            hand_over(host, folders, journal.boot_guid, "trial")
        return
    if not efi.is_in_use(host):
        raise Refused(bios_trial_text(layout))
    first = layout.disks[0]
    target = Target(host, layout, [first])
    disks = await target.disks()
    entries = efi.entries_on(host, first.partition("efi").guid, layout.loader_folders)
    try:
        await target.open_efi()
        folder = target.efi_folders[first]
        if not host.path(f"{folder}/EFI/{layout.efi_name}").is_dir():
            raise Refused("The new disk has no boot loader. `zinstall sync` sets it up again.")
        entry = entries[0] if entries else await _entry_again(host, journal, disks, folder)
        write_mark(host, [folder], boot_modes.TRIAL_FLAG, boot_modes.trial_flag())
    finally:
        await target.close_efi()
    efi.set_boot_next(host, entry)


async def _entry_again(host: Host, journal: Journal, disks: Disks, efi_folder: str) -> str:
    """Some firmware drops an entry that is not in its boot order."""
    layout = journal.layout.but(loaders=("uefi",))
    machine = await probe_machine(host, quick=True)
    chain = own_chain(Installation(host), machine, layout, journal.boot_guid, disks)
    ((disk, partition),) = chain.efi_partitions
    chain = replace(chain, efi_mounts={partition.path: efi_folder})
    try:
        return await ensure_entry(chain, disk, partition, layout.firmware_label)
    except NoEntry as error:
        raise Refused(
            f"The firmware has no entry for the new disk, and got none: {error.cause}. Choose the "
            "disk in its boot menu instead."
        ) from None
