import asyncio

from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.disk import Disk
from zinstall.model.errors import Failure, Refused
from zinstall.planner import commands
from zinstall.planner.disks import obstacles
from zinstall.planner.identity import confirmed_disk, partitioned_disk
from zinstall.probe.machine import probe_machine
from zinstall.system import block

_LINK_SECONDS = 30


class Partition(Node[Conversion]):
    name = "partition"
    title = "Partition the disk"

    async def is_present(self, run: Conversion) -> bool:
        # A disk that has gone is a reason to stop, never to partition another.
        await run.target.disk()
        await run.target.open_efi()
        return True

    async def perform(self, run: Conversion) -> None:
        plan = run.target.plan
        if not (await run.target.find() and await _is_prepared(run)):
            if run.journal.node("pools").attempts:
                await run.target.disk()
                raise Refused(
                    "The target's EFI partition was reformatted. "
                    "zinstall will not partition it again."
                )
            disk = await _free_disk(run)
            if partitioned_disk((disk,), plan) is None:
                run.note(f"Erasing {disk.path}: {disk.description}.")
                await run.execute(
                    *commands.erase(disk), commands.create_partitions(plan, disk.path)
                )
            await _wait_for_links(run, disk)
            await run.execute(*commands.prepare_partitions(plan))
        await run.target.open_efi()


async def _is_prepared(run: Conversion) -> bool:
    """The EFI partition is formatted last, so any ZFS label beside it is this run's own."""
    plan = run.target.plan
    found = await block.signature(run.host, plan.partition("efi").path)
    return found.get("UUID", "").replace("-", "") == plan.efi_volume_id


async def _free_disk(run: Conversion) -> Disk:
    """Look again at the last moment: hours may have passed since the confirmation."""
    await block.settle(run.host)
    machine = await probe_machine(run.host, with_smart=False)
    if machine.unknown:
        raise Refused(
            f"No disk is erased while a probe fails: {'; '.join(machine.unknown.values())}"
        )
    plan = run.target.plan
    disk = partitioned_disk(machine.disks, plan) or confirmed_disk(
        machine.disks,
        plan,
        same_boot=machine.boot_id == run.layout.boot_id,
        wiping_began=run.journal.node(Partition.name).attempts > 1,
    )
    if reasons := obstacles(machine, disk):
        raise Refused(f"{disk.path} is no longer free: it {' and '.join(reasons)}.")
    return disk


async def _wait_for_links(run: Conversion, disk: Disk) -> None:
    for _ in range(_LINK_SECONDS):
        await block.settle(run.host)
        if all(run.host.path(partition.path).exists() for partition in run.target.plan.partitions):
            return
        await run.host.attempt("partx", "--update", disk.path)
        await asyncio.sleep(1)
    raise Failure(
        f"The kernel has not picked up the new partitions on {disk.path}. Reboot, then resume."
    )
