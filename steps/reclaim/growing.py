from collections.abc import Iterable

from steps.boot import loaders
from steps.common.members import member_on
from steps.common.partition import wait_for_links
from steps.common.run import DiskNode, DiskRun
from steps.reclaim.run import Reclaim
from steps.room.table import TELLING_THE_KERNEL, change_table
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure, Refused
from zinstall.model.job import Job, ReclaimJob
from zinstall.model.layout import TargetDisk
from zinstall.model.plan import Plan
from zinstall.model.room import Place
from zinstall.model.text import size_text
from zinstall.planner import commands
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.system import block, zfs


class TakeBootCode(DiskNode[Reclaim]):
    """For pools that stay where they are."""

    name = "boot-code"
    title = "Add the BIOS partition"
    needs = ()

    def applies(self, job: ReclaimJob) -> bool:
        gains_it = job.home and job.home.owns_boot_code and not job.reclaiming.disk.owns_boot_code
        return bool(gains_it) and not job.moves

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        if "bios" in job.layout.loaders:
            yield commands.install_bios_grub(plan.erased[0].path, None)
            yield command("debconf-set-selections")

    def commands_if_needed(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def perform(self, run: Reclaim) -> None:
        disk, home = await run.disk(), run.job.home
        assert home
        await change_table(run.host, disk, lambda table: table.add([home.partition("bios")]))
        await wait_for_links(run, home, disk)
        if "bios" in run.layout.loaders:
            await run.execute(commands.install_bios_grub(disk.path, None))
            attached = await block.list_disks(run.host)
            await loaders.prepare_upgrades(run.new_system, run.layout, attached)


def _grown(job: Job) -> tuple[TargetDisk, ...]:
    return (job.home,) if isinstance(job, ReclaimJob) and job.home else job.disks


def _resizing(disk: TargetDisk) -> Command:
    return command("cryptsetup", "resize", disk.luks_name).but(wants_passphrase=True)


class Grow(DiskNode[DiskRun]):
    name = "grow"
    title = "Grow the root pool"
    needs = ()

    def applies(self, job: Job) -> bool:
        return bool(_grown(job))

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        yield from (_resizing(disk) for disk in _grown(job) if job.layout.luks)
        yield zfs_commands.expand(job.layout.root_pool.name, "MEMBER")

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def perform(self, run: DiskRun) -> None:
        for plan in _grown(run.job):
            await _grow(run, plan)
        pool = run.layout.root_pool.name
        await run.execute(zfs_commands.sync(pool))
        size = int(await zfs.pool_property(run.host, pool, "size"))
        run.note(f"{pool} has {size_text(size)} now.")


async def _grow(run: DiskRun, plan: TargetDisk) -> None:
    host, pool, root = run.host, run.layout.root_pool, plan.partition("rpool")
    if (disk := partitioned_disk(await block.list_disks(host), plan)) is None:
        raise Refused(f"The disk ({plan.description}) is not attached.")
    place = Place(number=root.number, start=root.start, size=root.size)
    if any(place.is_at(part) and part.size > root.size for part in disk.partitions):
        raise Refused(f"{root.path} was enlarged by hand. Abort, and run `zinstall grow`.")
    await change_table(host, disk, lambda table: table.resize(place, root.size))
    if run.layout.luks:
        await run.execute(_resizing(plan))
    if (member := await member_on(host, run.machine, plan, pool)) is None:
        raise Failure(f"{pool.name} is no longer on {plan.description}.")
    # ZFS opens the member anew by that path, and suspends the pool if it cannot.
    if not host.path(member.path).exists():
        raise Failure(f"{pool.name}'s {member.path} has lost its name. Reboot, and resume.")
    await run.execute(zfs_commands.expand(pool.name, member.guid))
