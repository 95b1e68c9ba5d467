import uuid
from collections.abc import Iterable

from steps.common.run import DiskNode, DiskRun
from steps.room import old_grub
from steps.room.shared_disk import require_no_risk
from steps.room.table import LINUX_TYPE, TELLING_THE_KERNEL, write_table
from zinstall.model.command import Command
from zinstall.model.disk import BIOS_BOOT_TYPE, EFI_TYPES, Disk
from zinstall.model.job import Job, room_of
from zinstall.model.plan import Plan
from zinstall.planner.room.extents import unused_numbers
from zinstall.system import boot_code, gpt
from zinstall.system.gpt import Entry
from zinstall.system.sectors import Sectors, Writes

_BASIC_DATA = "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7"
_TYPES = {
    "0x82": "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f",
    "0x8e": "e6d6d379-f507-44c2-a23c-238f2a3df928",
    "0xfd": "a19d880f-05fc-4d3b-a006-743f0f84911e",
    "0xef": EFI_TYPES[0],
    **dict.fromkeys(("0x6", "0x7", "0xb", "0xc", "0xe"), _BASIC_DATA),
}


class ToGpt(DiskNode[DiskRun]):
    name = "gpt"
    title = "Turn the MBR into a GPT"
    needs = ()

    def applies(self, job: Job) -> bool:
        return bool((room := room_of(job)) and room.gpt_uuid)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return TELLING_THE_KERNEL

    async def perform(self, run: DiskRun) -> None:
        room, disk = room_of(run.job), await require_no_risk(run)
        assert room
        assert room.gpt_uuid
        table_uuid = room.gpt_uuid

        def stages(device: Sectors) -> list[Writes]:
            assert boot_code.is_clear_of_gpt(device)
            is_done = gpt.is_gpt(device)
            return [] if is_done else gpt.from_mbr(device, table_uuid, _entries(disk, table_uuid))

        # GRUB's image lies where the GPT goes, and knows the old table's names for partitions.
        await old_grub.start_old_menu(run.host, disk)
        await write_table(run.host, disk, stages)


def _entries(disk: Disk, seed: str) -> dict[int, Entry]:
    """Each partition keeps its number. One more takes the images of later GRUB upgrades."""
    places = {
        part.partition_number: (
            _TYPES.get(part.partition_type or "", LINUX_TYPE),
            part.start,
            part.size,
        )
        for part in disk.partitions
    }
    half = boot_code.UPPER
    places[next(unused_numbers(places))] = (BIOS_BOOT_TYPE, half.start * 512, len(half) * 512)
    return {
        number: Entry(kind, str(uuid.uuid5(uuid.UUID(seed), str(number))), start, size)
        for number, (kind, start, size) in places.items()
    }
