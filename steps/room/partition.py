from collections.abc import Iterable

from steps.common.partition import Partition, wait_for_links
from steps.common.run import DiskRun
from steps.room.shared_disk import partition_at, require_no_risk
from steps.room.table import TELLING_THE_KERNEL, Table, change_table
from zinstall.model.command import Command
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.job import Job, room_of
from zinstall.model.layout import TargetDisk
from zinstall.model.plan import Plan
from zinstall.model.room import Room
from zinstall.planner import commands
from zinstall.planner.room.old_system import only, partition_obstacles
from zinstall.planner.storage.identity import partitioned_disk


class AddPartitions(Partition):
    """Takes the place of `Partition` on a disk that is shared."""

    title = "Add the partitions"

    def applies(self, job: Job) -> bool:
        return room_of(job) is not None

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        room, (disk,), (target,) = room_of(job), plan.erased, job.disks
        assert room
        if room.erased:
            yield commands.clear_labels(*(partition_at(disk, at).path for at in room.erased))
        yield from commands.prepare_partitions(target)
        yield commands.mend_efi(target)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def create(self, run: DiskRun, waiting: list[TargetDisk]) -> None:
        room = room_of(run.job)
        assert room
        for plan in waiting:
            disk = await require_no_risk(run)
            is_added = partitioned_disk((disk,), plan) is not None
            erased = [] if is_added else await self._confirmed(run, disk, plan, room)
            if erased:
                run.note(f"Erasing {' and '.join(part.path for part in erased)}.")
                await run.execute(commands.clear_labels(*(part.path for part in erased)))
            await _replace(run, disk, erased, plan)
            await wait_for_links(run, plan, disk)
            await run.execute(*commands.prepare_partitions(plan))

    async def _confirmed(
        self, run: DiskRun, disk: Disk, plan: TargetDisk, room: Room
    ) -> list[BlockDevice]:
        parts = [partition_at(disk, place) for place in room.erased]
        found, agreed = set(only(disk, parts).signatures), set(plan.signatures)
        is_repeat = run.journal.node(self.name).attempts > 1
        is_resized = [part.size for part in parts] != [place.size for place in room.erased]
        if is_resized or not (found <= agreed if is_repeat else found == agreed):
            raise Refused(
                f"{disk.path} no longer holds what you agreed to erase. Run `zinstall abort`, and "
                "choose anew."
            )
        if parts and (reasons := partition_obstacles(await run.probe(), disk, parts, False)):
            raise Refused(f"A partition is no longer free: it {' and '.join(reasons)}.")
        return parts


async def _replace(run: DiskRun, disk: Disk, erased: list[BlockDevice], plan: TargetDisk) -> None:
    def edit(table: Table) -> None:
        table.drop(*(part.partition_uuid or "" for part in erased))
        table.add(plan.partitions)

    await change_table(run.host, disk, edit)
