"""Changing the partition table of a disk that is in use, and telling the kernel."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager

from zinstall.model.command import Command, command
from zinstall.model.disk import BIOS_BOOT_TYPE, EFI_TYPES, Disk
from zinstall.model.errors import Refused
from zinstall.model.layout import LABEL_PREFIX, Partition, Role
from zinstall.model.room import Place
from zinstall.system import block, gpt, sectors
from zinstall.system.gpt import Entry
from zinstall.system.host import Host
from zinstall.system.sectors import Sectors, Writes

LINUX_TYPE = "0fc63daf-8483-4772-8e79-3d69d8477de4"
# The same as on a disk that sgdisk partitions.
_TYPES: dict[Role, str] = {
    "bios": BIOS_BOOT_TYPE,
    "efi": EFI_TYPES[0],
    "bpool": "6a82cb45-1dd2-11b2-99a6-080020736631",
    "swap": LINUX_TYPE,
    "rpool": "6a85cf4d-1dd2-11b2-99a6-080020736631",
}
TELLING_THE_KERNEL: tuple[Command, ...] = tuple(
    command("partx", f"--{verb}", "--nr", "NUMBER", "DISK") for verb in ("delete", "update", "add")
)


class Table:
    """The entries of a GPT. Each change is safe to repeat."""

    def __init__(self, entries: dict[int, Entry]) -> None:
        self.entries = entries

    def at(self, place: Place) -> Entry | None:
        entry = self.entries.get(place.number)
        return entry if entry and entry.start == place.start else None

    def put(self, number: int, entry: Entry) -> None:
        if self.entries.setdefault(number, entry).guid != entry.guid:
            raise Refused(
                f"Another partition has taken the number {number} since the plan was made."
            )

    def add(self, partitions: Iterable[Partition]) -> None:
        for part in partitions:
            name = gpt.entry_name(LABEL_PREFIX + part.role)
            self.put(part.number, Entry(_TYPES[part.role], part.guid, part.start, part.size, name))

    def drop(self, *guids: str) -> None:
        self.entries = {n: entry for n, entry in self.entries.items() if entry.guid not in guids}

    def resize(self, place: Place, size: int) -> None:
        if (entry := self.at(place)) is None:
            raise Refused(f"The partition {place.number} has moved since the plan was made.")
        self.entries[place.number] = entry._replace(size=size)


def _opened(host: Host, disk: Disk, writable: bool = False) -> AbstractContextManager[Sectors]:
    return sectors.opened(host.path(disk.path), disk.logical_sector or 512, writable)


def read_table(host: Host, disk: Disk) -> Table:
    with _opened(host, disk) as device:
        return Table(gpt.read_entries(device))


def write_sectors(host: Host, disk: Disk, stages: Callable[[Sectors], Iterable[Writes]]) -> None:
    with _opened(host, disk, writable=True) as device:
        device.write(stages(device))


async def change_table(host: Host, disk: Disk, edit: Callable[[Table], None]) -> None:
    def stages(device: Sectors) -> list[Writes]:
        edit(table := Table(gpt.read_entries(device)))
        return gpt.change(device, table.entries)

    await write_table(host, disk, stages)


async def write_table(
    host: Host, disk: Disk, stages: Callable[[Sectors], Iterable[Writes]]
) -> None:
    """The disk stays locked until the kernel knows too.

    udev takes the links of a partition away if the table and the kernel differ about its size.
    """
    await block.settle(host)
    # `disk` may be from before an earlier change of the same step.
    now = next(each for each in await block.list_disks(host) if each.path == disk.path)
    with _opened(host, disk, writable=True) as device:
        device.write(stages(device))
        await _tell_the_kernel(host, now, gpt.read_entries(device))
    await block.settle(host)


async def _tell_the_kernel(host: Host, disk: Disk, entries: Mapping[int, Entry]) -> None:
    """One partition at a time, since the kernel does not read the table of a disk in use."""
    wanted = {number: (entry.start, entry.size) for number, entry in entries.items()}
    known = {c.partition_number: (c.start, c.size) for c in disk.children if c.kind == "part"}
    gone = [n for n, place in known.items() if wanted.get(n, (0,))[0] != place[0]]
    kept = [n for n in known if n not in gone]
    resized = sorted((n for n in kept if known[n] != wanted[n]), key=lambda n: wanted[n] > known[n])
    added = [n for n in wanted if n not in kept]
    for verb, numbers in (("delete", gone), ("update", resized), ("add", added)):
        for number in numbers:
            await host.query("partx", f"--{verb}", "--nr", number, disk.path)
