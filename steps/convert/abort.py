"""Ending a run: the machine as it was, and a target that keeps its data but does not boot."""

from steps.boot.handover import cancel_trial
from steps.common.erase import send_bios_onwards
from steps.common.target import Target
from steps.common.watch import require_live_pools
from steps.common.workflow import Aborting
from steps.convert import journal_copies
from steps.convert.run import require_source
from steps.convert.services import start_services
from steps.convert.switch.old_system import restore_old_system
from steps.room.giving_back import give_back
from zinstall.engine.state import State
from zinstall.model.command import command
from zinstall.model.disk import Disk
from zinstall.model.job import room_of
from zinstall.model.journal import Journal
from zinstall.model.layout import TargetDisk
from zinstall.probe.machine import probe_machine
from zinstall.system import block, efi
from zinstall.system.host import Host


async def abort(state: State, journal: Journal, asked: Aborting) -> None:
    """Every part is safe to repeat. Services come first, since the rest can fail on a dead disk."""
    say = asked.say
    host, target = state.host, Target(state.host, journal.layout, journal.job.disks)
    require_source(await probe_machine(host, quick=True), journal.job)
    were_stopped = journal.services_stopped(host.boot_id)
    journal, complaint = await start_services(host, journal)
    state.save(journal)
    if were_stopped:
        say(complaint or "The stopped services are running again.")
    restore_old_system(host)
    if journal.layout.firmware == "uefi":
        cancel_trial(host, journal.layout)
        guids = [plan.partition("efi").guid for plan in journal.layout.disks]
        folders = journal.layout.loader_folders
        if any([await efi.remove_entries_on(host, guid, folders) for guid in guids]):
            say("The firmware's entry for the new disk is removed.")
        elif journal.firmware_entry and not host.has_program("efibootmgr"):
            say(f"Without efibootmgr, the firmware's entry {journal.firmware_entry} has to stay.")
    require_live_pools(host, journal)
    aborted = journal.but(aborted=True, firmware_entry="")
    disks = await target.find()
    if journal.node("boot").attempts and len(disks) < len(journal.layout.disks):
        say("A target disk that is not attached can still boot. Attach it, and abort again.")
    if disks:
        await target.adopt_imported(journal.pool_guids)
        await target.release()
        say("The target's pools are exported and nothing of it is mounted.")
    if room_of(journal.job):
        await give_back(host, journal, asked.source_passphrases, say)
    elif disks:
        if not journal.node("boot").attempts:
            # It can never have booted, so a new run may take the disk without a second warning.
            for plan, disk in disks.items():
                names = (f"--change-name={p.number}:abandoned-{p.role}" for p in plan.partitions)
                # sgdisk does not edit a damaged table. The old names then cost only that warning.
                await host.runner.run(command("sgdisk", *names, disk.path), ok=None)
            await block.settle(host)
        else:
            await _disable_booting(host, aborted, disks)
            say("The copy no longer boots. `zinstall recover repair` can make it boot again.")
    state.save(aborted)


async def _disable_booting(host: Host, aborted: Journal, disks: dict[TargetDisk, Disk]) -> None:
    """The copy ages from now on, and firmware finds a loader without any entry."""
    for disk in disks.values():
        await send_bios_onwards(host, disk)
    await block.settle(host)
    formatted = tuple(
        plan
        for plan, disk in disks.items()
        for child in disk.children
        if (child.partition_uuid, child.filesystem) == (plan.partition("efi").guid, "vfat")
    )
    target = Target(host, aborted.layout, formatted)
    try:
        await target.open_efi()
        for plan in formatted:
            target.remove_efi_loaders(plan)
        journal_copies.write_copies(host, target, aborted)
    finally:
        await target.close_efi()
