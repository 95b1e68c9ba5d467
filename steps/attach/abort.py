"""Ending an attachment: the pools as they were, and the disk left alone."""

from collections.abc import Callable

from steps.attach.run import require_converted
from steps.attach.swap import turn_swap_off, turn_swap_on
from steps.attach.tables import update_tables
from steps.boot.image_keys import build_image, hidden_keys
from steps.common import luks, swap
from steps.common.members import member_on
from zinstall.engine.state import State
from zinstall.model import zfs_commands
from zinstall.model.command import command
from zinstall.model.errors import Refused
from zinstall.model.job import AttachJob
from zinstall.model.journal import Journal
from zinstall.probe.machine import probe_machine
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.installation import Installation


async def abort(state: State, journal: Journal, say: Callable[[str], None]) -> None:
    host, job, layout = state.host, journal.job, journal.layout
    assert isinstance(job, AttachJob)
    machine = await probe_machine(host, quick=True)
    require_converted(machine, layout)
    members = {p.name: await member_on(host, machine, job.disks[0], p) for p in layout.pools}
    replaced = job.attachment.replaces
    present = {member.guid for pool in machine.zfs.imported for member in pool.members}
    has_taken_over = (replaced or job.attachment.retires) and not set(
        job.attachment.members.values()
    ) <= present
    if journal.node("resilver").state == "done" or has_taken_over:
        raise Refused(
            "The disk is a full member of the pools by now. `zinstall resume` finishes the job, "
            "and `zpool detach` takes a disk out of a mirror."
        )
    for pool, member in members.items():
        if member:
            await host.runner.run(zfs_commands.detach(pool, member.guid))
            say(f"The disk is out of {pool} again.")
    # A detached member keeps labels with the pool's GUID, and so would pass for part of it.
    for path in (layout.member_path(layout.disks[-1], pool.role) for pool in layout.pools):
        if journal.node("pools").attempts and host.path(path).exists():
            await host.runner.run(command("wipefs", "--all", path))
    await block.settle(host)
    await luks.close(host, layout, job.disks)
    if journal.node("swap").attempts:
        await _restore_tables_and_swap(host, job, say)
    if layout.luks and journal.node("initramfs").attempts:
        say("Building the initramfs again, so that it does not wait for the disk.")
        system = Installation(host)
        keys = await hidden_keys(system, layout.initramfs)
        for kernel in machine.kernels:
            await build_image(system, layout.initramfs, kernel.version, keys)
    state.save(journal.but(aborted=True))


async def _restore_tables_and_swap(host: Host, job: AttachJob, say: Callable[[str], None]) -> None:
    before = job.layout.but(disks=job.layout.disks[:-1])
    await turn_swap_off(host, job.layout)
    await swap.stop_array(host, job.layout)
    for disk in swap.swap_disks(host, job.layout.but(disks=job.disks)):
        await host.runner.run(command("wipefs", "--all", disk.partition("swap").path))
    members = (*before.disks, *filter(None, [job.attachment.replaces]))
    await update_tables(host, before, unlocking=members)
    await swap.create_swap(host, before)
    if complaint := await turn_swap_on(host, before):
        say(f"Swap is off until the next boot: {complaint}")
