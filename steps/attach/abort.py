"""Ending an attachment: the pools as they were, and the disk left alone."""

from collections.abc import Callable

from steps.attach.run import new_member, require_converted
from steps.attach.tables import update_tables
from steps.common import luks
from zinstall.engine.state import State
from zinstall.model.command import command
from zinstall.model.errors import Refused
from zinstall.model.journal import Journal
from zinstall.planner.tables import swap_source
from zinstall.probe.machine import probe_machine
from zinstall.system import block


async def abort(state: State, journal: Journal, say: Callable[[str], None]) -> None:
    host, layout = state.host, journal.layout
    machine = await probe_machine(host, with_smart=False)
    require_converted(machine, layout)
    members = {p.name: await new_member(host, machine, layout, p) for p in layout.pools}
    assert layout.attachment
    replaced = layout.attachment.replaces
    present = {member.guid for pool in machine.zfs.imported for member in pool.members}
    has_taken_over = replaced and not set(layout.attachment.members.values()) <= present
    if journal.node("resilver").state == "done" or has_taken_over:
        raise Refused(
            "The disk is a full member of the pools by now. `zinstall resume` finishes the job, "
            "and `zpool detach` takes a disk out of a mirror."
        )
    for pool, member in members.items():
        if member:
            await host.runner.run(command("zpool", "detach", pool, member.guid))
            say(f"The disk is out of {pool} again.")
    await luks.close(host, layout)
    if journal.node("swap").attempts:
        if swap_source(layout):
            partition = layout.disks[-1].partition("swap").path
            for array in block.holders(host, partition):
                await host.attempt("mdadm", array, "--fail", partition, "--remove", partition)
        await update_tables(host, layout, unlocking=(*layout.disks[:-1], *filter(None, [replaced])))
    state.save(journal.but(aborted=True))
