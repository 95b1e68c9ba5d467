"""Room on a disk that is changed but not erased: how it is made, and how it is given to a pool."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints

from zinstall.model.base import Frozen
from zinstall.model.disk import BlockDevice
from zinstall.model.layout import PoolRole, TargetDisk, Word
from zinstall.model.names import AbsolutePath, Guid, PoolGuid

Bytes = Annotated[int, Field(gt=0)]
MapperName = Annotated[str, StringConstraints(pattern=r"^[\w+][\w.+-]*$")]
BootArea = Literal["boot", "efi", "swap"]
"""Where GRUB finds what finishes a shrink: on /boot, the EFI partition, or part of the swap."""


class Place(Frozen):
    """A partition that was there before. Unlike its id, this outlasts a change from MBR to GPT."""

    number: Annotated[int, Field(ge=1)]
    start: Bytes
    size: Bytes

    @classmethod
    def of(cls, part: BlockDevice) -> Self:
        return cls(number=part.partition_number, start=part.start, size=part.size)

    @property
    def end(self) -> int:
        return self.start + self.size

    def is_at(self, part: BlockDevice) -> bool:
        return (part.partition_number, part.start) == (self.number, self.start)


class Resize(Frozen):
    before: Bytes
    after: Bytes


class ShrunkVolume(Frozen):
    group: MapperName
    name: MapperName
    physical: Resize
    """The sizes of the physical volume that it lies on."""


class OldSwap(Frozen):
    place: Place
    uuid: Guid
    label: str = ""


class Shrink(Frozen):
    """From the filesystem down to its partition."""

    mount: AbsolutePath
    filesystem: Word
    uuid: Guid
    size: Resize
    """They are equal where LVM has enough that is unused."""
    volume: ShrunkVolume | None = None
    luks_header: Annotated[int, Field(ge=0)] = 0
    """The bytes before what LUKS encrypts, if the partition holds that."""
    partition: Place
    partition_size: Bytes
    boot_area: BootArea | None = None
    """Set if the filesystem shrinks only while it is not mounted."""
    swap: OldSwap | None = None
    """The partition that lends its end as the boot area."""


class Room(Frozen):
    """What a conversion does to a disk on which other partitions stay."""

    table_uuid: str
    gpt_uuid: Guid | None = None
    """Set for a disk with an MBR, which gets a GPT with this id."""
    erased: tuple[Place, ...] = ()
    shrink: Shrink | None = None
    has_backup: bool | None = None
    """The owner's answer. None until it is given."""


class Reclaiming(Frozen):
    """What goes from one disk, and whether the pools then move within it."""

    disk: TargetDisk
    """With the partitions that the pools have there beforehand, if any."""
    table_uuid: str | None
    going: tuple[Place, ...]
    overwritten: tuple[Place, ...] = ()
    """Those that hold in the clear what the pool encrypts."""
    overwrites_disk: bool = False
    """The same for an old disk without partitions."""
    overwrites_tail: bool = False
    """The pools leave room that may once have been the old system's."""
    old_efi: tuple[Guid, ...] = ()
    """The EFI partitions from which the firmware starts the old system."""
    members: dict[PoolRole, PoolGuid] = {}
    """Set if the pools move: the member of each that is left."""

    @property
    def takes_all(self) -> bool:
        return not self.disk.is_shared and not self.disk.partitions


class Segment(Frozen):
    name: str
    size: int
    kind: Literal["kept", "old", "new", "free"]


class Picture(Frozen):
    """A disk at one stage."""

    title: str
    segments: tuple[Segment, ...]
