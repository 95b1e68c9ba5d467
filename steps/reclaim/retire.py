from collections.abc import Iterable

from steps.boot.loaders import has_boot_code
from steps.common.erase import erase, send_bios_onwards, writing_boot_code
from steps.common.partition import close_layers
from steps.common.run import DiskNode
from steps.reclaim.overwriting import discarding, overwrite, zeroing
from steps.reclaim.run import Reclaim
from steps.room.table import TELLING_THE_KERNEL, change_table
from zinstall.model.command import Command
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.job import ReclaimJob
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.room.old_system import only, partition_obstacles
from zinstall.planner.storage.identity import confirmed_disk
from zinstall.system import block, efi


class Retire(DiskNode[Reclaim]):
    name = "retire"
    title = "Remove the old system"
    needs = ()

    def commands(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        (disk,), reclaiming = plan.erased, job.reclaiming
        if reclaiming.old_efi and job.layout.firmware == "uefi":
            yield efi.removing_command("ENTRY_OF_THE_OLD_SYSTEM")
        yield from [writing_boot_code(disk)] * _loses_its_grub(job)
        going = _going(job, disk)
        yield from map(block.closing_command, block.layers_of(only(disk, going)))
        if going:
            yield commands.clear_labels(*(part.path for part in going))
        for part in _in_clear(job, disk, going):
            yield from (zeroing(part.path, "OFFSET", "LENGTH"), discarding(part.path))
        yield from commands.erase(disk) if reclaiming.takes_all else ()

    def commands_if_needed(self, job: ReclaimJob, plan: Plan) -> Iterable[Command]:
        return () if job.reclaiming.takes_all else TELLING_THE_KERNEL

    async def perform(self, run: Reclaim) -> None:
        job, host = run.job, run.host
        disk = await self._confirmed(run)
        going = _going(job, disk)
        await close_layers(run, disk if job.reclaiming.takes_all else only(disk, going))
        if _loses_its_grub(job) and has_boot_code(host, disk):
            await send_bios_onwards(host, disk)
            await block.settle(host)
        for guid in job.reclaiming.old_efi:
            await efi.remove_entries_on(host, guid, job.layout.loader_folders - {"BOOT"})
        if going:
            run.note(f"Erasing {' and '.join(part.path for part in going)}.")
            await run.execute(commands.clear_labels(*(part.path for part in going)))
        for part in _in_clear(job, disk, going):
            await overwrite(run, part.path, part.start, part.size)
        await block.settle(host)
        if job.reclaiming.takes_all:
            await erase(host, disk)
        elif disk.table == "gpt":
            guids = [part.partition_uuid or "" for part in going]
            await change_table(host, disk, lambda table: table.drop(*guids))
        else:
            run.note(f"The MBR of {disk.path} still lists those partitions, which are empty now.")

    async def _confirmed(self, run: Reclaim) -> Disk:
        """Looks again at the last moment."""
        plan, machine = run.job.reclaiming, await run.probe()
        is_repeat = run.journal.node(self.name).attempts > 1
        if machine.unknown:
            causes = "; ".join(machine.unknown.values())
            raise Refused(f"Nothing is erased while a probe fails: {causes}")
        if plan.takes_all:
            same_boot = machine.boot_id == run.job.boot_id
            disk = confirmed_disk(machine.disks, plan.disk, same_boot, wiping_began=is_repeat)
        else:
            path = (await run.disk()).path
            disk = next(each for each in machine.disks if each.path == path)
            found, agreed = {*only(disk, _going(run.job, disk)).signatures}, {*plan.disk.signatures}
            if not (found <= agreed if is_repeat else found == agreed):
                raise Refused(f"{disk.path} no longer holds what you agreed to erase.")
        parts = disk.children if plan.takes_all else _going(run.job, disk)
        if reasons := partition_obstacles(machine, disk, parts, is_old_system=True):
            raise Refused(f"The old system is no longer free: it {' and '.join(reasons)}.")
        return disk


def _loses_its_grub(job: ReclaimJob) -> bool:
    """Without its /boot, that would stop at a prompt, and the BIOS never reach the new disk."""
    is_old_systems = job.reclaiming.takes_all or job.origin.has_handover_menu
    return job.layout.firmware == "bios" and job.home is None and is_old_systems


def _going(job: ReclaimJob, disk: Disk) -> list[BlockDevice]:
    places = job.reclaiming.going
    return [p for p in disk.partitions if any(at.is_at(p) and at.size == p.size for at in places)]


def _in_clear(job: ReclaimJob, disk: Disk, going: list[BlockDevice]) -> list[BlockDevice]:
    if job.reclaiming.overwrites_disk:
        return [disk]
    return [part for part in going if any(at.is_at(part) for at in job.reclaiming.overwritten)]
