"""What a conversion will make. Commands are derived from this, so no journal holds any."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from zinstall.model.answers import Encryption, RunOptions, Topology, Treatment, Upkeep
from zinstall.model.base import Frozen
from zinstall.model.command import Command
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.finding import Finding, blockers
from zinstall.model.machine import EfiFolder, Firmware
from zinstall.model.names import (
    AbsolutePath,
    DatasetName,
    Guid,
    PackageName,
    PoolGuid,
    PoolName,
    Subvolume,
)
from zinstall.model.quotas import Limit
from zinstall.model.smart import Ashift

Role = Literal["bios", "efi", "bpool", "swap", "rpool"]
PoolRole = Literal["bpool", "rpool"]
Workflow = Literal["convert", "attach", "backup"]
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

    def partition(self, role: Role) -> Partition:
        return next(partition for partition in self.partitions if partition.role == role)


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


class MountPlan(Frozen):
    target: str
    source: str
    filesystem: str
    used: int | None
    treatment: Treatment
    reason: str
    choices: tuple[Treatment, ...] = ()
    """What the user may choose instead. Empty when there is no choice."""
    virtual: bool = False


class Packages(Frozen):
    """What is to be installed. A conversion can do without the optional ones."""

    host: tuple[PackageName, ...] = ()
    target: tuple[PackageName, ...] = ()
    target_optional: tuple[PackageName, ...] = ()
    enable_contrib: bool = False


class Selection(Frozen):
    """The part of a plan that names the user's files, and so stays off the EFI partition."""

    exclude: tuple[AbsolutePath, ...] = ()
    mounts: tuple[MountPlan, ...] = ()
    swap_files: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()
    """btrfs snapshots, second views of a subvolume, and initramfs images that may hold keys."""
    dispensable: tuple[str, ...] = ()
    """Devices in fstab or crypttab that stay in use but lie on the old disk, which may go."""
    orphaned: tuple[str, ...] = ()
    """Mounts in fstab that need a folder which the new system may lack."""
    stable_names: dict[str, str] = {}
    """For names such as /dev/sdb1 in the lines that stay."""
    quotas: dict[str, tuple[Limit, ...]] = {}
    """By the mount point of each copied filesystem that has quotas turned on."""
    dropped_options: dict[str, tuple[str, ...]] = {}
    """By mount point, the options and quotas that the new system does without."""
    hidden_stores: tuple[str, ...] = ()
    """Container stores that the user agreed to go on with, although they will not work."""


class SwapPlan(Frozen):
    kind: Literal["partition", "zram"]
    size: Annotated[int, Field(gt=0)]
    uuid: Guid
    """Of the swap space, and of the md array under it."""


class RescueSource(Frozen):
    subvolume: Subvolume = ""
    encrypted: bool = False


class Attachment(Frozen):
    """How the last disk of a layout joins pools that exist."""

    members: dict[PoolRole, PoolGuid]
    """The member of each pool that it mirrors or replaces."""
    replaces: TargetDisk | None = None
    holds_old_system: bool = False


class Original(Frozen):
    """The system that a backup disk replicates."""

    pools: dict[PoolRole, PoolName]
    swap: SwapPlan | None = None
    is_first_backup: bool = True
    included: tuple[str, ...] = ()
    """Data pools by name, and other filesystems by mount point, that the disk is to hold too."""
    excluded: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()
    """Those that are neither in the backup nor excluded, and so make it incomplete."""

    @property
    def taken_along(self) -> tuple[str, ...]:
        return tuple(name for name in self.included if name not in self.lacking)

    @property
    def data_pools(self) -> tuple[str, ...]:
        return tuple(name for name in self.taken_along if not name.startswith("/"))

    @property
    def filesystems(self) -> tuple[str, ...]:
        return tuple(name for name in self.taken_along if name.startswith("/"))


class Layout(Frozen):
    os_name: Word
    firmware: Firmware
    boot_id: str
    source_uuid: str | None
    """The UUID of the root filesystem that is being copied."""
    disks: Annotated[tuple[TargetDisk, ...], Field(min_length=1)]
    boot_pool: PoolPlan
    root_pool: PoolPlan
    datasets: tuple[Dataset, ...]
    copied_mounts: tuple[AbsolutePath, ...]
    retired: tuple[str, ...]
    """Devices in fstab or crypttab that the new system must no longer use."""
    loaders: tuple[Firmware, ...]
    packages: Packages
    run: RunOptions
    topology: Topology = "single"
    luks: bool = False
    may_decrypt: bool = True
    """Whether the answers allow a pool in the clear for what is encrypted now."""
    swap: SwapPlan | None = None
    arc_max: int | None = None
    initramfs: Literal["initramfs-tools", "dracut"] = "initramfs-tools"
    signed_folder: EfiFolder | None = None
    removable_by_default: bool = False
    """Whether grub-install fills the firmware's removable path without an option for it."""
    retired_arrays: tuple[Word, ...] = ()
    staying_names: tuple[str, ...] = ()
    """The UUIDs and LVM names of the old devices that the kernel line may go on naming."""
    source_stack: tuple[str, ...] = ()
    """The UUIDs under the old root, by which its disk is known when that is locked or idle."""
    uncopied: tuple[str, ...] = ()
    """Volumes on the old disk that the old system did not mount."""
    rescue: RescueSource | None = None
    """Set when the source is not running, and is opened read-only."""
    attachment: Attachment | None = None
    replica_of: Original | None = None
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

    @property
    def needs_passphrase(self) -> bool:
        """A running system has its native key loaded, and sends its data still encrypted."""
        original = self.replica_of
        only_sends = original and not original.is_first_backup and not original.filesystems
        return self.luks if self.attachment or only_sends else self.encrypted

    @property
    def workflow(self) -> Workflow:
        return "backup" if self.replica_of else "attach" if self.attachment else "convert"

    @property
    def is_incomplete_backup(self) -> bool:
        return bool(self.replica_of and self.replica_of.lacking)

    @property
    def source(self) -> tuple[str, str]:
        """The root and subvolume by which the source is found again."""
        if self.rescue is None:
            return "/", ""
        return f"/dev/disk/by-uuid/{self.source_uuid}", self.rescue.subvolume

    @property
    def new_disks(self) -> tuple[TargetDisk, ...]:
        """The ones that this run erases."""
        return self.disks[-1:] if self.attachment else self.disks

    @property
    def disks_text(self) -> str:
        return " and ".join(disk.description for disk in self.new_disks)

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
    def root_dataset(self) -> str:
        return self.mounted_datasets["/"]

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


class Stage(Frozen):
    node: str
    commands: tuple[Command, ...]
    if_needed: tuple[Command, ...] = ()


class Change(Frozen):
    """A line of the copy's settings that is retired, added, or both."""

    file: str
    before: str | None = None
    after: str | None = None


class Plan(Frozen):
    findings: tuple[Finding, ...]
    selection: Selection
    ashift: Ashift | None = None
    layout: Layout | None = None
    """None when there is no usable target to lay out."""
    changes: tuple[Change, ...] = ()
    erased: Annotated[tuple[Disk, ...], Field(exclude=True)] = ()
    """The layout's new disks as they are now, if the run erases them."""
    kernels: Annotated[tuple[str, ...], Field(exclude=True)] = ()

    def require_layout(self) -> Layout:
        """Refuses, with every blocker, if the plan cannot be carried out."""
        obstacles = blockers(self.findings)
        if self.layout is None or obstacles:
            raise Refused("\n".join(map(str, obstacles)))
        return self.layout
