"""Having the next boot, and only that, start the new system."""

import os

from steps.boot import handover
from steps.boot.audit import loader_faults
from steps.boot.firmware import ensure_entry
from steps.boot.new_disks import chain_of
from steps.common.install_self import place_to_copy
from steps.convert.run import Conversion
from steps.convert.switch.old_system import (
    forget_last_switch,
    handover_obstacle,
    install_handover_menu,
    install_notices,
    note_cancellation,
    note_stage,
)
from steps.convert.switch.set_up import give_up_set_up
from zinstall.model.errors import Failure, Refused
from zinstall.model.paths import OLD_MENU, TARGET_ROOT, enclosing
from zinstall.model.switch import Switch
from zinstall.planner.boot import boot_modes
from zinstall.system import efi, systemd
from zinstall.system.chroot import chroot_mounts

_INSTEAD = 'Mend that, or convert with run.quiesce = "services".'


async def check_the_way(run: Conversion) -> None:
    """A conversion that was made in another way can end with a switch too."""
    if run.origin.switches or run.request.switch:
        _require_a_way_over(run)
        if not run.origin.switches:
            await run.change_options(quiesce="switch")


def _require_a_way_over(run: Conversion) -> None:
    """All that is known before a disk is erased."""
    if run.layout.firmware == "bios":
        if cause := handover_obstacle(run.source.tree):
            raise Refused(f"The old GRUB could not start the new system: {cause}. {_INSTEAD}")
    elif not os.access(run.host.path(efi.VARIABLES), os.W_OK):
        raise Refused(f"The firmware's variables cannot be set in {efi.VARIABLES}. {_INSTEAD}")
    if place := place_to_copy():
        holder = enclosing(place, {mount.target for mount in run.machine.mounts})
        if holder not in run.origin.copied_mounts or enclosing(
            place, run.private.selection.exclude
        ):
            raise Refused(
                f"The new system needs zinstall to commit itself, and {place} is not copied. "
                "Run the zipapp instead."
            )


async def equip_old_system(run: Conversion) -> None:
    """Without a switch the handover is optional, since the owner can reorder the disks instead."""
    host, origin = run.host, run.origin
    if origin.switches:
        install_notices(host, run.journal)
    if run.layout.firmware != "bios" or origin.rescue or handover_obstacle(run.source.tree):
        return
    if origin.switches or os.access(host.path(os.path.dirname(OLD_MENU)), os.W_OK):
        install_handover_menu(host, run.journal)
        await run.update(job=run.job.but(origin=origin.but(has_handover_menu=True)))


async def stand_down(run: Conversion) -> None:
    """Takes back all that an earlier switch has left."""
    await run.target.open_efi()
    await handover.withdraw(
        run.host, run.layout, run.target.efi_folders.values(), run.journal.boot_guid
    )
    forget_last_switch(run.host)
    await run.update(is_switched=False)


async def open_attempt(run: Conversion) -> None:
    """From here on, the old system says at login if the switch does not go through."""
    run.is_attempt_open = True
    await stand_down(run)
    note_stage(run.host, "planned")
    run.scopes.push_async_callback(_close_attempt, run)


async def _close_attempt(run: Conversion) -> None:
    current = run.journal.current
    if run.journal.is_switched:
        return
    if not current or current.state != "interrupted":
        note_cancellation(run.host)
    elif await systemd.system_state(run.host) != "stopping":
        forget_last_switch(run.host)  # the user has called it off


async def check_loaders(run: Conversion) -> None:
    """A set-up is kept only with its loaders, which lie outside the pools."""
    if run.set_up and (faults := await loader_faults(await chain_of(run))):
        run.note(f"{faults[0].message} The boot is set up again.")
        give_up_set_up(run)


async def get_ready_to_arm(run: Conversion) -> None:
    """Before the shutdown, so that nothing is left for it that could well fail."""
    if run.layout.firmware != "uefi":
        return
    first = run.layout.disks[0].partition("efi").guid
    entries = efi.entries_on(run.host, first, run.layout.loader_folders)
    if not entries:
        chain = await chain_of(run)
        if not chain.efi_partitions:
            raise Failure("The new system has no GRUB for UEFI, so it cannot be started from here.")
        async with chroot_mounts(run.host, TARGET_ROOT):
            label = run.layout.firmware_label
            entries = [await ensure_entry(chain, *chain.efi_partitions[0], label)]
    await run.update(firmware_entry=entries[0])


async def arm(run: Conversion, switch: Switch) -> None:
    """Until its last write, any boot is the old system's."""
    host, folders = run.host, [*run.target.efi_folders.values()]
    handover.mark_stage(host, folders, "armed")
    flag = boot_modes.trial_flag(switch.unlock_minutes * 60)
    handover.write_mark(host, folders[:1], boot_modes.TRIAL_FLAG, flag)
    try:
        if run.layout.firmware == "uefi":
            efi.set_boot_next(host, run.journal.firmware_entry)
        else:
            handover.hand_over(host, folders[:1], run.journal.boot_guid, "once")
        await run.update(is_switched=True)
    except BaseException:
        await handover.withdraw(host, run.layout, folders, run.journal.boot_guid)
        raise
    run.note("The copy is whole. The new system starts next.")
