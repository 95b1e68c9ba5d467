"""The nodes that take the pools off the partitions that the conversion gave them."""

from collections.abc import Iterable

from steps.attach.swap import turn_swap_off, turn_swap_on
from steps.attach.tables import update_tables
from steps.boot import initramfs
from steps.boot.new_disks import FOR_ENVIRONMENTS
from steps.common import luks, swap
from steps.common.members import member_on
from steps.reclaim.moving import build_images
from steps.reclaim.overwriting import discarding, overwrite, zeroing
from steps.reclaim.run import MovingNode, Reclaim
from steps.room.table import TELLING_THE_KERNEL, change_table
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.finding import warning
from zinstall.model.job import ReclaimJob
from zinstall.model.plan import Plan
from zinstall.model.sizes import MIB
from zinstall.planner import commands
from zinstall.system import block, efi, systemd

_EFI_MOUNT = "boot-efi.mount"


class Detach(MovingNode):
    name = "detach"
    title = "Leave the first partitions"

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        layout = job.layout
        yield from (
            zfs_commands.detach(p.name, job.reclaiming.members[p.role]) for p in layout.pools
        )
        for verb in ("stop", "start"):
            yield command("systemctl", verb, "--", _EFI_MOUNT)
            yield from [command("systemctl", verb, "--", "SWAP_UNIT")] * bool(layout.swap)
        yield from (*swap.stopping_commands(layout), *swap.creating_commands(layout))
        yield from initramfs.building_commands(layout, plan, None) if layout.luks else ()

    async def perform(self, run: Reclaim) -> None:
        host, layout = run.host, run.layout
        await run.update(overwritten_to=0)  # the next node counts anew
        for pool in layout.pools:
            if left := await member_on(host, run.machine, run.tail, pool):
                # ZFS itself refuses while the other side lacks anything.
                await run.execute(zfs_commands.detach(pool.name, left.guid))
        await run.execute(*(zfs_commands.sync(pool.name) for pool in layout.pools))
        await turn_swap_off(host, layout)
        await swap.stop_array(host, run.job.layout_before)
        await systemd.stop_units(host, [_EFI_MOUNT])
        await update_tables(host, layout)
        if swap.swap_disks(host, layout):
            # It has the same UUID.
            await run.execute(commands.clear_labels(run.tail.partition("swap").path))
            await swap.create_swap(host, layout)
        if complaint := await turn_swap_on(host, layout):
            advice = "It starts at the next boot."
            await run.remember([warning("swap-off", f"Swap is off: {complaint}", advice)])
        if complaint := await systemd.start_units(host, [_EFI_MOUNT]):
            raise Failure(f"The new EFI partition does not mount: {complaint}")
        if layout.luks:
            await build_images(run)
            await run.execute(zfs_commands.sync(layout.boot_pool.name))


def _zeroing_the_gap(job: ReclaimJob, device: str) -> Command:
    """The place that was kept for a BIOS partition."""
    return zeroing(device, job.reclaiming.disk.partition("efi").start - MIB, MIB)


class Release(MovingNode):
    name = "release"
    title = "Remove them"

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        paths = [partition.path for partition in job.reclaiming.disk.partitions]
        yield from [efi.removing_command("ITS_ENTRY")] * (job.layout.firmware == "uefi")
        yield commands.clear_labels(*paths)
        for path in paths if job.reclaiming.overwrites_tail else ():
            yield from (zeroing(path, "OFFSET", "LENGTH"), discarding(path))
        if job.reclaiming.overwrites_tail and not job.reclaiming.disk.owns_boot_code:
            yield _zeroing_the_gap(job, plan.erased[0].path)
        yield from FOR_ENVIRONMENTS if job.layout.has_environments else ()

    def commands_if_needed(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def perform(self, run: Reclaim) -> None:
        host, tail = run.host, run.tail
        for pool in run.layout.pools:
            if await member_on(host, run.machine, tail, pool):
                raise Failure(f"{pool.name} is still on {tail.partition(pool.role).path}.")
        await luks.close(host, run.layout, [tail])
        await efi.remove_entries_on(host, tail.partition("efi").guid)
        present = [part for part in tail.partitions if host.path(part.path).exists()]
        if present:
            await run.execute(commands.clear_labels(*(part.path for part in present)))
        for part in present if run.job.reclaiming.overwrites_tail else ():
            await block.settle(host)
            await overwrite(run, part.path, part.start, part.size)
        if run.job.reclaiming.overwrites_tail and not tail.owns_boot_code:
            await run.execute(_zeroing_the_gap(run.job, (await run.disk()).path))
        guids = [part.guid for part in tail.partitions]
        await change_table(host, await run.disk(), lambda table: table.drop(*guids))
        if run.layout.has_environments:
            await run.execute(*FOR_ENVIRONMENTS)
