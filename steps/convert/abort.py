"""Ending a run: the machine as it was, and the target left alone unless wiping is asked for."""

from collections.abc import Callable

from steps.common.target import Target
from steps.convert import journal_copies
from steps.convert.run import require_live_pools, require_source
from steps.convert.services import start_services
from zinstall.engine.state import State
from zinstall.model.command import command
from zinstall.model.errors import Failure, Refused
from zinstall.model.journal import Journal
from zinstall.probe.machine import probe_machine
from zinstall.system import block, efi
from zinstall.system.host import Host

Say = Callable[[str], None]


async def abort(state: State, journal: Journal, say: Say) -> None:
    """Every part is safe to repeat. Services come first, since the rest can fail on a dead disk."""
    host, target = state.host, Target(state.host, journal.layout)
    require_source(await probe_machine(host, with_smart=False), journal.layout)
    were_stopped = journal.services_stopped(host.boot_id)
    journal, complaint = await start_services(host, journal)
    state.save(journal)
    if were_stopped:
        say(complaint or "The stopped services are running again.")
    if journal.layout.firmware == "uefi":
        guids = [plan.partition("efi").guid for plan in journal.layout.disks]
        if any([await efi.remove_entries_on(host, guid) for guid in guids]):
            say("The firmware's entry for the new disk is removed.")
        elif journal.firmware_entry and not host.has_program("efibootmgr"):
            say(f"Without efibootmgr, the firmware's entry {journal.firmware_entry} has to stay.")
    require_live_pools(host, journal)
    aborted = journal.but(aborted=True, firmware_entry="")
    if disks := await target.find():
        await target.adopt_imported(journal.pool_guids)
        await target.release()
        say("The target's pools are exported and nothing of it is mounted.")
        if not journal.node("boot").attempts:
            # It can never have booted, so a new run may take the disk without a second warning.
            for plan, disk in disks.items():
                names = (f"--change-name={p.number}:abandoned-{p.role}" for p in plan.partitions)
                # sgdisk does not edit a damaged table. The old names then cost only that warning.
                await host.runner.run(command("sgdisk", *names, disk.path), ok=None)
            await block.settle(host)
        elif writable := [p for p, disk in disks.items() if journal_copies.candidates((disk,))]:
            target = Target(host, journal.layout.but(disks=tuple(writable)))
            try:
                await target.open_efi()
                journal_copies.write_copies(host, target, aborted)
            finally:
                await target.close_efi()
    state.save(aborted)


async def refuse_wiping_booted(host: Host, journal: Journal) -> None:
    if not journal.node("boot").attempts:
        return
    require_source(await probe_machine(host, with_smart=False), journal.layout)
    require_live_pools(host, journal)
    target, pool = Target(host, journal.layout), journal.layout.root_pool
    try:
        await target.import_pool(pool, journal.pool_guids[pool.name])
        cause = "has been booted" if await target.has_booted() else None
    except Failure:
        cause = "cannot be examined"
    await target.release()
    if cause:
        raise Refused(
            f"The new system {cause}, so it may hold work that is nowhere else. "
            "To wipe it all the same, add --even-if-booted."
        )
