"""The nodes that mirror the pools onto partitions in the old system's place."""

from collections.abc import Iterable
from dataclasses import replace

from steps.attach.tables import update_tables
from steps.boot import initramfs
from steps.boot.audit import grub_faults
from steps.boot.chain import own_chain
from steps.boot.image_keys import hidden_keys
from steps.boot.kernels import kernel_faults
from steps.boot.new_disks import bootable_commands, make_bootable
from steps.common import luks
from steps.common.members import await_resilver, member_on, scrub
from steps.common.partition import wait_for_links
from steps.reclaim.run import MovingNode, Reclaim
from steps.room.table import TELLING_THE_KERNEL, change_table
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.job import Job, ReclaimJob
from zinstall.model.layout import PoolPlan
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.plan import Plan
from zinstall.model.sizes import MIB
from zinstall.planner import commands
from zinstall.planner.room.reclaim import front_of
from zinstall.system import block, efi

# ZFS keeps its labels within this much of a member's start and end.
_BEFORE_THE_DATA, _AFTER_THE_DATA = 4, 1
_HEADER = f"{RUNTIME_FOLDER}/luks-header"


async def build_images(run: Reclaim) -> None:
    keys = await hidden_keys(run.new_system, run.layout.initramfs)
    for kernel in (kernel for kernel in run.machine.kernels if kernel.has_zfs):
        await initramfs.build(run, kernel, keys)
    chain = own_chain(run.new_system, run.machine, run.layout, run.journal.boot_guid, {})
    found = await kernel_faults(replace(chain, follows_menu=True), only_started=True)
    if faults := [fault.message for fault in found]:
        raise Failure("\n".join(["The system would not boot from the new partitions.", *faults]))


class Partition(MovingNode):
    name = "partition"
    title = "Add partitions in its place"

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return commands.prepare_partitions(job.disks[0])

    def commands_if_needed(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def perform(self, run: Reclaim) -> None:
        disk, front = await run.disk(), front_of(run.job)
        await change_table(run.host, disk, lambda table: table.add(front.partitions))
        await wait_for_links(run, front, disk)
        await run.execute(*commands.prepare_partitions(front))


def _copying_header(job: ReclaimJob) -> list[Command]:
    """With every key slot and token. By way of a file, so that no two volumes share a UUID."""
    old, new = (disk.partition("rpool") for disk in (job.reclaiming.disk, job.disks[0]))
    file, cryptsetup = f"--header-backup-file={_HEADER}", ("cryptsetup", "--batch-mode")
    return [
        command(*cryptsetup, "luksHeaderBackup", file, old.path),
        command(*cryptsetup, "luksUUID", f"--uuid={new.guid}", _HEADER),
        commands.clear_labels(new.path),
        command(*cryptsetup, "luksHeaderRestore", file, new.path),
    ]


class Encrypt(MovingNode):
    name = "encrypt"
    title = "Set up LUKS there"

    def applies(self, job: Job) -> bool:
        return super().applies(job) and job.layout.luks

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        yield from (*_copying_header(job), commands.open_luks(job.layout, job.disks[0]))
        yield from initramfs.building_commands(job.layout, plan, None)

    async def is_present(self, run: Reclaim) -> bool:
        await luks.unlock(run.host, run.job, run.passphrase)
        return True

    async def perform(self, run: Reclaim) -> None:
        """The initramfs learns to unlock it before the pool depends on it."""
        header = run.host.path(_HEADER)
        await luks.close(run.host, run.layout, run.job.disks)
        header.unlink(missing_ok=True)
        try:
            await run.execute(*_copying_header(run.job))
        finally:
            header.unlink(missing_ok=True)
        await block.settle(run.host)
        await luks.unlock(run.host, run.job, run.passphrase)
        before = run.job.layout_before
        await update_tables(run.host, before, unlocking=(*before.disks, run.front))
        await build_images(run)


def _joining(job: ReclaimJob, pool: PoolPlan) -> Command:
    new, present = (
        job.layout.member_path(job.disks[0], pool.role),
        job.reclaiming.members[pool.role],
    )
    return zfs_commands.add_member(pool.name, present, new, pool.options["ashift"], replacing=False)


def _copying_ahead(job: ReclaimJob) -> Command:
    """GRUB reads whichever member it finds first, and cannot tell that it is still resilvering."""
    old, new = (disk.partition("bpool") for disk in (job.reclaiming.disk, job.disks[0]))
    count = old.size // MIB - _BEFORE_THE_DATA - _AFTER_THE_DATA
    return command(
        *("dd", f"if={old.path}", f"of={new.path}", "bs=1M", f"count={count}"),
        *(f"skip={_BEFORE_THE_DATA}", f"seek={_BEFORE_THE_DATA}", "iflag=direct", "oflag=direct"),
        *("conv=notrunc,fsync", "status=none"),
    )


class Pools(MovingNode):
    name = "pools"
    title = "Mirror the pools"

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return (_copying_ahead(job), *(_joining(job, pool) for pool in job.layout.pools))

    def commands_if_needed(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return (zfs_commands.online(pool.name, "MEMBER") for pool in job.layout.pools)

    async def perform(self, run: Reclaim) -> None:
        for pool in reversed(run.layout.pools):
            await block.settle(run.host)
            member = await member_on(run.host, run.machine, run.front, pool)
            if member is None and pool.role == "bpool":
                await run.execute(zfs_commands.sync(pool.name), _copying_ahead(run.job))
                await block.settle(run.host)
            if member is None:
                await run.execute(_joining(run.job, pool))
            elif member.state != "ONLINE":
                await run.execute(zfs_commands.online(pool.name, member.guid))


class Resilver(MovingNode):
    name = "resilver"
    title = "Resilver"

    async def perform(self, run: Reclaim) -> None:
        for pool in run.layout.pools:
            await await_resilver(run, pool)


class Scrub(MovingNode):
    name = "scrub"
    title = "Read it all back"

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return (zfs_commands.scrub(pool.name) for pool in job.layout.pools)

    async def perform(self, run: Reclaim) -> None:
        for pool in run.layout.pools:
            await scrub(run, pool)


class Boot(MovingNode):
    name = "boot"
    title = "Make it bootable"

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return (commands.mend_efi(job.disks[0]), *bootable_commands(job, plan, None))

    async def perform(self, run: Reclaim) -> None:
        await run.target.open_efi()
        try:
            faults = [fault.message for fault in await grub_faults(await make_bootable(run))]
        finally:
            await run.target.close_efi()
        if faults:
            raise Failure(
                "\n".join(["The new partitions hold the pools, but would not boot.", *faults])
            )
        if entry := run.journal.firmware_entry:
            efi.put_before(
                run.host, entry, efi.entries_on(run.host, run.tail.partition("efi").guid)
            )
