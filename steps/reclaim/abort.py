"""Ending a reclaim, with the pools where they were. The old system does not come back."""

from steps.attach.tables import update_tables
from steps.boot.image_keys import build_image, hidden_keys
from steps.common import luks
from steps.common.members import member_on
from steps.common.system_record import keep_record
from steps.reclaim.run import reclaimed_disk, require_converted
from steps.room.table import change_table
from zinstall.engine.state import State
from zinstall.model import zfs_commands
from zinstall.model.errors import Refused
from zinstall.model.job import ReclaimJob
from zinstall.model.journal import Journal
from zinstall.model.machine import Machine
from zinstall.model.text import Say
from zinstall.planner import commands
from zinstall.probe.machine import probe_machine
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.installation import Installation


async def abort(state: State, journal: Journal, say: Say) -> None:
    host, job = state.host, journal.job
    machine = await probe_machine(host, quick=True)
    require_converted(machine, journal)
    if journal.finished:
        raise Refused("That run is finished, so there is nothing to abort.")
    if journal.has_begun("boot") or journal.has_begun("boot-code"):
        raise Refused("The boot loader has begun to move. `zinstall resume` finishes the job.")
    if journal.has_begun("retire") and not journal.has_done("retire"):
        say("The old system may be partly erased. What is left of it is not found again.")
    if isinstance(job, ReclaimJob) and journal.has_begun("partition"):
        await _leave_the_front(host, machine, job, journal.has_begun("encrypt"))
        say("The pools are where they were. `zinstall reclaim` can move them later.")
    state.save(aborted := journal.but(aborted=True))
    keep_record(host, aborted)


async def _leave_the_front(
    host: Host, machine: Machine, job: ReclaimJob, is_in_images: bool
) -> None:
    (front,), before = job.disks, job.layout_before
    for pool in before.pools:
        if member := await member_on(host, machine, front, pool):
            await host.runner.run(zfs_commands.detach(pool.name, member.guid))
    await luks.close(host, before, [front])
    if is_in_images:
        await update_tables(host, before)
        keys = await hidden_keys(system := Installation(host), before.initramfs)
        for kernel in (kernel for kernel in machine.kernels if kernel.has_zfs):
            await build_image(system, before.initramfs, kernel.version, keys)
    if present := [part.path for part in front.partitions if host.path(part.path).exists()]:
        await host.runner.run(commands.clear_labels(*present))
        await block.settle(host)
    guids = [part.guid for part in front.partitions]
    await change_table(host, await reclaimed_disk(host, job), lambda table: table.drop(*guids))
