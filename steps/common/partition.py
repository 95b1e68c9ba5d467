import asyncio
from collections.abc import Iterable

from steps.common.erase import erase
from steps.common.run import DiskNode, DiskRun
from zinstall.model.command import Command
from zinstall.model.disk import Disk
from zinstall.model.errors import Failure, Refused
from zinstall.model.job import Job, room_of
from zinstall.model.layout import TargetDisk
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.storage.identity import confirmed_disk, partitioned_disk
from zinstall.system import block

_LINK_SECONDS = 30


class Partition(DiskNode[DiskRun]):
    name = "partition"
    title = "Partition the disks"
    needs = ()

    def applies(self, job: Job) -> bool:
        return bool(job.disks) and room_of(job) is None

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        for target, disk in zip(job.disks, plan.erased, strict=False):
            yield from commands.erase(disk)
            yield commands.create_partitions(target, disk.path)
            yield from commands.prepare_partitions(target)
        yield from map(commands.mend_efi, job.disks)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return (
            block.closing_command(layer) for disk in plan.erased for layer in block.layers_of(disk)
        )

    async def is_present(self, run: DiskRun) -> bool:
        # A disk that has gone is a reason to stop, never to partition another.
        await run.target.disks()
        await run.target.open_efi()
        return True

    async def perform(self, run: DiskRun) -> None:
        found = await run.target.find()
        waiting = [
            plan for plan in run.job.disks if plan not in found or not await is_prepared(run, plan)
        ]
        if waiting and run.journal.node("pools").attempts:
            await run.target.disks()
            raise Refused(
                "The target's EFI partition was reformatted. zinstall will not partition it again."
            )
        await self.create(run, waiting)
        await run.target.open_efi()

    async def create(self, run: DiskRun, waiting: list[TargetDisk]) -> None:
        for plan, disk in (await _free_disks(run, waiting)).items():
            if partitioned_disk((disk,), plan) is None:
                run.note(f"Erasing {disk.path}: {disk.description}.")
                await _erase(run, disk, plan)
                await run.execute(commands.create_partitions(plan, disk.path))
            await wait_for_links(run, plan, disk)
            await run.execute(*commands.prepare_partitions(plan))


async def is_prepared(run: DiskRun, plan: TargetDisk) -> bool:
    """The EFI partition is formatted last, so any ZFS label beside it is this run's own."""
    found = await block.signature(run.host, plan.partition("efi").path)
    return found.get("UUID", "").replace("-", "") == plan.efi_volume_id


async def _free_disks(run: DiskRun, plans: list[TargetDisk]) -> dict[TargetDisk, Disk]:
    """Look again at the last moment, and at all before any is erased: hours may have passed."""
    if not plans:
        return {}
    await block.settle(run.host)
    machine = await run.probe()
    if machine.unknown:
        raise Refused(
            f"No disk is erased while a probe fails: {'; '.join(machine.unknown.values())}"
        )
    disks = {}
    for plan in plans:
        disk = disks[plan] = partitioned_disk(machine.disks, plan) or confirmed_disk(
            machine.disks,
            plan,
            same_boot=machine.boot_id == run.job.boot_id,
            wiping_began=run.journal.node(Partition.name).attempts > 1,
        )
        if reasons := run.obstacles(machine, disk):
            raise Refused(f"{disk.path} is no longer free: it {' and '.join(reasons)}.")
    taken = [disk.path for disk in (run.target.among(machine.disks) | disks).values()]
    if len(set(taken)) < len(taken):
        raise Refused("The target disks cannot be told apart. Run `zinstall abort` and start anew.")
    return disks


async def _erase(run: DiskRun, disk: Disk, plan: TargetDisk) -> None:
    assert not plan.is_shared
    await close_layers(run, disk)
    await erase(run.host, disk)


async def close_layers(run: DiskRun, disk: Disk) -> None:
    """Only the old system's disk gets here with idle arrays or volumes on it."""
    for layer in block.layers_of(disk):
        if not (result := await block.close_layer(run.host, layer)).ok:
            raise Refused(f"{layer.path} on {disk.path} does not stop: {result.err.strip()}")


async def wait_for_links(run: DiskRun, plan: TargetDisk, disk: Disk) -> None:
    for _ in range(_LINK_SECONDS):
        await block.settle(run.host)
        if all(run.host.path(partition.path).exists() for partition in plan.partitions):
            return
        await run.host.attempt("partx", "--update", disk.path)
        await asyncio.sleep(1)
    raise Failure(
        f"The kernel has not picked up the new partitions on {disk.path}. Reboot, then resume."
    )
