import re
from collections.abc import Iterator
from operator import not_
from typing import Annotated

from pydantic import Field

from zinstall.model.base import Frozen
from zinstall.model.smart import SmartReport
from zinstall.model.text import size_text

EFI_TYPES = ("c12a7328-f81f-11d2-ba4b-00a0c93ec93b", "0xef")
BIOS_BOOT_TYPE = "21686148-6449-6e6f-744e-656564454649"
_FRAMES = ("0x5", "0xf", "0x85")
KERNEL_NAME = re.compile(r"(/dev/(?:[sv]d|hd|xvd)[a-z]+|/dev/(?:nvme\d+n|mmcblk)\d+)p?(\d*)")
"""A name that can mean another disk at the next boot: the disk, and the partition's number."""


class BlockDevice(Frozen):
    path: str
    kind: str
    """lsblk's type: disk, part, lvm, crypt, raid1 and so on."""
    size: int = 0
    number: str = ""
    """major:minor"""
    aliases: tuple[str, ...] = ()
    filesystem: str | None = None
    label: str | None = None
    uuid: str | None = None
    partition_uuid: str | None = None
    partition_label: str | None = None
    partition_type: str | None = None
    partition_number: Annotated[int, Field(exclude_if=not_)] = 0
    start: Annotated[int, Field(exclude_if=not_)] = 0
    """Of a partition, in bytes. 0 if it is not known."""
    mountpoints: tuple[str, ...] = ()
    children: tuple["BlockDevice", ...] = ()

    def tree(self) -> Iterator["BlockDevice"]:
        yield self
        for child in self.children:
            yield from child.tree()

    def answers_to(self, name: str) -> bool:
        """Whether `name`, a path or a tag as fstab writes them, means this device."""
        tag, _, value = name.partition("=")
        value = value.strip("\"'")
        if tag in ("UUID", "PARTUUID"):
            own = self.uuid if tag == "UUID" else self.partition_uuid
            return own is not None and own.lower() == value.lower()
        if tag in ("LABEL", "PARTLABEL"):
            return value == (self.label if tag == "LABEL" else self.partition_label)
        if tag == "ID":
            name = f"/dev/disk/by-id/{value}"
        return name == self.path or name in self.aliases


class Disk(BlockDevice):
    model: str | None = None
    serial: str | None = None
    wwn: str | None = None
    bus: str | None = None
    logical_sector: int | None = None
    physical_sector: int | None = None
    rotational: bool | None = None
    can_discard: bool = False
    read_only: bool = False
    table: str | None = None
    table_uuid: str | None = None
    smart: SmartReport | None = None
    examined: bool = True
    """False when nothing could look at its contents, so that finding none proves nothing."""
    held: bool = False
    """The kernel refused an exclusive open: something has claimed the disk or a part of it."""

    @property
    def stable_path(self) -> str:
        by_id = [alias for alias in self.aliases if alias.startswith("/dev/disk/by-id/")]
        opaque = ("wwn-", "nvme-eui.", "nvme-nvme.", "nvme-uuid.")
        return min(by_id, key=lambda a: (a[16:].startswith(opaque), len(a)), default=self.path)

    @property
    def partitions(self) -> list[BlockDevice]:
        """In their order on the disk, and without the frame around an MBR's logical ones."""
        parts = (c for c in self.children if c.kind == "part" and c.partition_type not in _FRAMES)
        return sorted(parts, key=lambda part: part.start)

    @property
    def signatures(self) -> tuple[str, ...]:
        """What is on the disk, in a form that changes when it is reformatted."""
        found = [f"{d.filesystem}:{d.uuid or ''}" for d in self.tree() if d.filesystem]
        if self.table:
            found.append(f"{self.table}:{self.table_uuid or ''}")
        return tuple(sorted(found))

    @property
    def description(self) -> str:
        serial = f"serial {self.serial}" if self.serial else "no serial"
        return f"{self.model or 'unnamed disk'}, {serial}, {size_text(self.size)}"
