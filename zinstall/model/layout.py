"""What a system on ZFS lies on: its disks, pools and datasets, and how it boots from them."""

from collections.abc import Iterable, Mapping
from operator import not_
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StringConstraints

from zinstall.model.answers import Encryption, Topology, Upkeep
from zinstall.model.base import Frozen
from zinstall.model.machine import EfiFolder, Firmware
from zinstall.model.names import AbsolutePath, DatasetName, Guid, PoolName
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER

Role = Literal["bios", "efi", "bpool", "swap", "rpool"]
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

    @property
    def end(self) -> int:
        return self.start + self.size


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
    """Of what is erased."""
    usb: bool
    partitions: tuple[Partition, ...]
    is_shared: Annotated[bool, Field(exclude_if=not_)] = False
    """It has other partitions than these, so it is never erased whole."""

    @property
    def efi_volume_id(self) -> str:
        return self.partition("efi").guid[:8].upper()

    @property
    def luks_name(self) -> str:
        return LABEL_PREFIX + self.partition("rpool").guid[:8]

    @property
    def owns_boot_code(self) -> bool:
        """Otherwise a BIOS starts the old system's GRUB from it."""
        return any(partition.role == "bios" for partition in self.partitions)

    def with_root_size(self, size: int) -> Self:
        parts = (p.but(size=size) if p.role == "rpool" else p for p in self.partitions)
        return self.but(partitions=tuple(parts))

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

    def with_pool_names(self, names: Mapping[str, str]) -> Self:
        """`names` has the new one for each."""
        split = ((dataset, *dataset.name.partition("/")) for dataset in self.datasets)
        return self.but(
            root_pool=self.root_pool.but(name=names[self.root_pool.name]),
            boot_pool=self.boot_pool.but(name=names[self.boot_pool.name]),
            datasets=tuple(d.but(name=f"{names[pool]}/{path}") for d, pool, _, path in split),
        )

    def with_disk(self, old: TargetDisk, new: TargetDisk) -> Self:
        return self.but(disks=tuple(new if disk == old else disk for disk in self.disks))

    @property
    def starts_from_old_grub(self) -> bool:
        """Then the disk's boot code is the old system's, whose GRUB loads `bios_image`."""
        return self.firmware == "bios" and not self.disks[0].owns_boot_code

    @property
    def bios_image(self) -> str:
        """On the EFI partition of a disk whose boot code is not zinstall's."""
        return f"/EFI/{self.efi_name}/core.img"

    @property
    def efi_pattern(self) -> str:
        """What GRUB's scripts search for the EFI partitions."""
        is_usual = all(not d.is_shared and d.partition("efi").number == 2 for d in self.disks)
        return "(*,gpt2)" if is_usual else "(*,gpt*)"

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
