from collections.abc import Iterable
from dataclasses import replace

from steps.attach.boot import remount_efi, remounting_commands, renew_sheets
from steps.attach.run import Attaching
from steps.attach.swap import remake_swap, swap_commands
from steps.boot import initramfs, loaders
from steps.boot.chain import own_chain
from steps.boot.image_keys import hidden_keys
from steps.boot.kernels import kernel_faults
from steps.common import luks
from steps.common.members import member_on
from steps.common.run import DiskNode
from steps.common.swap import stopping_commands
from steps.common.system_record import keep_record
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.job import AttachJob
from zinstall.model.layout import TargetDisk
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.text.sheet import KEPT_SHEET, recovery_sheet
from zinstall.system import block, efi


class Detach(DiskNode[Attaching]):
    name = "detach"
    title = "Take the old disk out"
    needs = ("boot",)

    def applies(self, job: AttachJob) -> bool:
        return bool(job.attachment.retires)

    def commands(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        layout, old = job.layout_after, job.attachment.retires
        assert old
        for pool in layout.pools:
            if not job.replaces_in(pool.role):
                yield zfs_commands.detach(pool.name, job.attachment.members[pool.role])
            yield commands.clear_labels(layout.member_path(old, pool.role))
        yield from swap_commands(layout)
        yield from initramfs.building_commands(layout, plan, None) if layout.luks else ()
        yield command("debconf-set-selections")
        yield from remounting_commands(layout)

    def commands_if_needed(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        yield from stopping_commands(job.layout)
        yield commands.clear_labels("ITS_SWAP_PARTITION")
        yield from initramfs.drafting_commands(job.layout, None) if job.layout.luks else ()

    async def perform(self, run: Attaching) -> None:
        layout, old, system = run.job.layout_after, run.job.attachment.retires, run.new_system
        assert old
        entry = run.journal.firmware_entry
        if entry and (earlier := efi.entries_on(run.host, old.partition("efi").guid)):
            efi.put_before(run.host, entry, earlier)
        await _leave_pools(run, old)
        await remake_swap(run, layout, leaving=old)
        await luks.close(run.host, layout, [old])
        if layout.luks:
            keys = await hidden_keys(system, layout.initramfs)
            for kernel in (kernel for kernel in run.machine.kernels if kernel.has_zfs):
                await initramfs.build(run, kernel, keys)
            disks = run.target.all_among(await block.list_disks(run.host))
            chain = own_chain(system, run.machine, layout, run.journal.boot_guid, disks)
            if faults := await kernel_faults(replace(chain, follows_menu=True), only_started=True):
                lines = ["The next boot would not work.", *(fault.message for fault in faults)]
                raise Failure("\n".join(lines))
        await loaders.prepare_upgrades(system, layout, await block.list_disks(run.host))
        system.tree.write(KEPT_SHEET, recovery_sheet(layout, run.journal.pool_guids))
        await renew_sheets(run, layout.disks)
        await remount_efi(run, old)
        done = run.journal.node(self.name).but(state="done")
        keep_record(run.host, run.journal.with_node(done))


async def _leave_pools(run: Attaching, old: TargetDisk) -> None:
    for pool in run.layout.pools:
        if member := await member_on(run.host, run.machine, old, pool):
            await run.execute(zfs_commands.detach(pool.name, member.guid))
        # With its labels, GRUB could take it for the pool. The disk may be past writing to.
        await run.host.attempt(*commands.clear_labels(run.layout.member_path(old, pool.role)).argv)
    await block.settle(run.host)
