"""Ending a run: the machine as it was, and the target left alone unless wiping is asked for."""

from collections.abc import Callable

from steps.convert import journal_copies
from steps.convert.run import require_live_pools, require_source
from steps.convert.services import start_services
from steps.convert.target import Target
from zinstall.engine.state import State
from zinstall.model.command import command
from zinstall.model.errors import Failure, Refused
from zinstall.model.journal import Journal
from zinstall.planner import commands
from zinstall.planner.disks import obstacles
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
        if await efi.remove_entries_on(host, target.plan.partition("efi").guid):
            say("The firmware's entry for the new disk is removed.")
        elif journal.firmware_entry and not host.has_program("efibootmgr"):
            say(f"Without efibootmgr, the firmware's entry {journal.firmware_entry} has to stay.")
    require_live_pools(host, journal)
    aborted = journal.but(aborted=True, firmware_entry="")
    if disk := await target.find():
        await target.adopt_imported(journal.pool_guids)
        await target.release()
        say("The target's pools are exported and nothing of it is mounted.")
        if not journal.node("boot").attempts:
            # It can never have booted, so a new run may take the disk without a second warning.
            names = (f"--change-name={p.number}:abandoned-{p.role}" for p in target.plan.partitions)
            await host.runner.run(command("sgdisk", *names, disk.path))
            await block.settle(host)
        elif any(found is disk for found, _ in journal_copies.candidates((disk,))):
            await target.open_efi()
            try:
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


async def wipe(state: State, journal: Journal, say: Say) -> None:
    host = state.host
    disk = await Target(host, journal.layout).disk()
    machine = await probe_machine(host, with_smart=False)
    current = next((d for d in machine.disks if d.path == disk.path), None)
    if current is None or (reasons := obstacles(machine, current)):
        raise Refused(
            f"{disk.path} is not wiped: it "
            f"{' and '.join(reasons) if current else 'cannot be examined'}."
        )
    for each in commands.erase(disk):
        await host.runner.run(each)
    await block.settle(host)
    say(f"{disk.path} is wiped of its partitions and pool labels. The data is not overwritten.")
