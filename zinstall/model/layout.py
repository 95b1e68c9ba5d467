"""What a system on ZFS lies on: its disks, pools and datasets, and how it boots from them."""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StringConstraints

from zinstall.model.answers import Encryption, Topology, Upkeep
from zinstall.model.base import Frozen
from zinstall.model.machine import EfiFolder, Firmware
from zinstall.model.names import AbsolutePath, DatasetName, Guid, PoolName
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER

Role = Literal["bios", "efi", "bpool", "swap", "rpool", "preserved"]
"""A preserved partition is the owner's. Nothing of zinstall's writes to it."""
PoolRole = Literal["bpool", "rpool"]
Word = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.:-]*$")]
Properties = dict[Word, Word]

BOOTED_PROPERTY = "org.zinstall:booted"
LABEL_PREFIX = "zinstall-"


class Partition(Frozen):
    role: Role
    number: Annotated[int, Field(ge=1, le=128)]
    start: Annotated[int, Field(gt=0)]
    size: Annotated[int, Field(gt=0)]
    guid: Guid

    @property
    def path(self) -> str:
        return f"/dev/disk/by-partuuid/{self.guid}"


class TargetDisk(Frozen):
    """A disk as the user confirmed it, and the partitions that it gets."""

    path: AbsolutePath
    """Its name at the time, for messages. Names change, so nothing is found by it."""
    device: AbsolutePath
    description: str
    serial: str | None
    wwn: str | None
    size: int
    sector: Literal[512, 1024, 2048, 4096]
    signatures: tuple[str, ...]
    usb: bool
    partitions: tuple[Partition, ...]

    @property
    def efi_volume_id(self) -> str:
        return self.partition("efi").guid[:8].upper()

    @property
    def luks_name(self) -> str:
        return LABEL_PREFIX + self.partition("rpool").guid[:8]

    @property
    def own_partitions(self) -> tuple[Partition, ...]:
        return tuple(partition for partition in self.partitions if partition.role != "preserved")

    @property
    def is_shared(self) -> bool:
        """Then its partition table and its boot code are not zinstall's either."""
        return self.own_partitions != self.partitions

    def partition(self, role: Role) -> Partition:
        return next(partition for partition in self.partitions if partition.role == role)


def disks_text(disks: Iterable[TargetDisk]) -> str:
    return " and ".join(disk.description for disk in disks)


class PoolPlan(Frozen):
    role: PoolRole
    name: PoolName
    options: Properties
    properties: Properties


class Dataset(Frozen):
    name: DatasetName
    mountpoint: AbsolutePath | None = None
    """None for a container, which is never mounted."""
    properties: Properties = {}
    optional: bool = False


class SwapPlan(Frozen):
    kind: Literal["partition", "zram"]
    size: Annotated[int, Field(gt=0)]
    uuid: Guid
    """Of the swap space, and of the md array under it."""


class BootEnvironment(NamedTuple):
    """The datasets that one system starts from."""

    root: str
    boot: str | None
    """The one that has the kernels, unless they are on a partition."""

    @property
    def grub_prefix(self) -> str:
        """How GRUB spells the path of /boot within its pool."""
        assert self.boot
        return f"/{self.boot.partition('/')[2]}@" + "/boot" * (self.boot == self.root)


class Layout(Frozen):
    os_name: Word
    firmware: Firmware
    disks: Annotated[tuple[TargetDisk, ...], Field(min_length=1)]
    boot_pool: PoolPlan
    root_pool: PoolPlan
    datasets: tuple[Dataset, ...]
    loaders: tuple[Firmware, ...]
    topology: Topology = "single"
    luks: bool = False
    swap: SwapPlan | None = None
    arc_max: int | None = None
    initramfs: Literal["initramfs-tools", "dracut"] = "initramfs-tools"
    signed_folder: EfiFolder | None = None
    removable_by_default: bool = False
    """Whether grub-install fills the firmware's removable path without an option for it."""
    upkeep: Upkeep = Upkeep()

    @property
    def pools(self) -> tuple[PoolPlan, PoolPlan]:
        return self.root_pool, self.boot_pool

    @property
    def encryption(self) -> Encryption:
        if self.luks:
            return "luks"
        return "native" if "encryption" in self.root_pool.properties else "none"

    @property
    def encrypted(self) -> bool:
        return self.encryption != "none"

    def member_path(self, disk: TargetDisk, role: PoolRole) -> str:
        on_luks = self.luks and role == "rpool"
        return f"/dev/mapper/{disk.luks_name}" if on_luks else disk.partition(role).path

    @property
    def block_size(self) -> int:
        return 1 << int(self.root_pool.options["ashift"])

    @property
    def mounted_datasets(self) -> dict[str, str]:
        """Dataset names by mount point, parents first."""
        return dict(sorted((d.mountpoint, d.name) for d in self.datasets if d.mountpoint))

    @property
    def environment(self) -> BootEnvironment:
        return BootEnvironment(self.mounted_datasets["/"], self.mounted_datasets["/boot"])

    @property
    def has_environments(self) -> bool:
        """Then GRUB's files and zinstall's own lie outside the root and /boot."""
        return STATE_FOLDER in self.mounted_datasets

    @property
    def copied_places(self) -> list[str]:
        """The mount points of the datasets that a conversion fills."""
        return [place for place in self.mounted_datasets if place != STATE_FOLDER]

    @property
    def grub_path(self) -> str:
        """How GRUB spells the path of /boot/grub within its pool."""
        own = self.mounted_datasets.get(GRUB_FOLDER)
        return f"/{own.partition('/')[2]}@" if own else f"{self.environment.grub_prefix}/grub"

    def with_environment(self, environment: BootEnvironment) -> Self:
        names: dict[str | None, str | None] = {"/": environment.root, "/boot": environment.boot}
        datasets = (d.but(name=names.get(d.mountpoint) or d.name) for d in self.datasets)
        return self.but(datasets=tuple(datasets))

    @property
    def efi_name(self) -> str:
        """GRUB's folder under /EFI. A derivative's signed GRUB may know only Debian's."""
        return self.signed_folder or self.os_name

    @property
    def loader_folders(self) -> set[str]:
        """Those under /EFI that zinstall and the system's GRUB upgrades write to."""
        return {self.efi_name, self.os_name, "BOOT"}

    @property
    def firmware_label(self) -> str:
        return f"{self.os_name.capitalize()} on ZFS"

    def entry_label(self, disk: TargetDisk) -> str:
        position = self.disks.index(disk)
        return self.firmware_label + (f" (disk {position + 1})" if position else "")
