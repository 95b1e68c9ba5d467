import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import StringConstraints

from zinstall.model.base import Frozen
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.quotas import Quotas
from zinstall.model.tables import CrypttabEntry, FstabEntry

Firmware = Literal["uefi", "bios"]
GRUB_PLATFORMS: dict[Firmware, str] = {"uefi": "x86_64-efi", "bios": "i386-pc"}
EfiFolder = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class Mount(Frozen):
    target: str
    source: str
    filesystem: str
    options: tuple[str, ...] = ()
    number: str = ""
    """major:minor, which all mounts of one filesystem share."""
    subtree: str = "/"
    """The part of the filesystem that is mounted: not / for binds and btrfs subvolumes."""
    used: int | None = None
    covered: bool = False
    """A later mount hides it: it is in use, but its path leads elsewhere."""


class Swap(Frozen):
    path: str
    is_file: bool
    size: int


class Distribution(Frozen):
    id: str = "unknown"
    like: tuple[str, ...] = ()
    version: str = ""
    codename: str = ""
    name: str = "an unknown system"

    @property
    def os_name(self) -> str:
        """What its datasets and its folder on the EFI partition are called."""
        return re.sub(r"[^a-z0-9]", "", self.id.lower()) or "linux"


class Kernel(Frozen):
    version: str
    has_zfs: bool
    has_headers: bool


class Member(Frozen):
    """One disk or partition of a pool."""

    path: str
    guid: str
    state: str


class Pool(Frozen):
    name: str
    guid: str
    devices: tuple[str, ...] = ()
    members: tuple[Member, ...] = ()
    used: int | None = None


class Zfs(Frozen):
    loaded: bool = False
    version: str = ""
    """Of the running kernel's module. Empty if it has none."""
    feature_sets: tuple[str, ...] = ()
    imported: tuple[Pool, ...] = ()
    cached: tuple[Pool, ...] = ()
    """The pools that this system imports at boot."""
    imports_by_scan: bool = False
    """At boot, this system imports every pool that it can see."""


class Session(Frozen):
    is_root: bool = False
    remote: bool = False
    at_console: bool = False
    root_password_usable: bool = False
    on_battery: bool = False


class BtrfsSubvolume(Frozen):
    number: str
    """That of its filesystem's mounts."""
    path: str
    """From the top of the filesystem."""
    is_snapshot: bool


class Soundness(Frozen):
    """Of a mounted ext4 or btrfs filesystem."""

    errors: int
    """As many as the kernel has on record."""
    least: int
    """The size to which it can shrink, and still have room to work."""


class PhysicalVolume(Frozen):
    path: str
    group: str
    extent: int
    first_extent_at: int
    allocated: int
    is_simple: bool
    """It is all of its group, and that has only linear volumes."""


class ContainerStore(Frozen):
    engine: Literal["Docker", "podman", "containerd"]
    path: str
    driver: str


class Rescue(Frozen):
    """How a system that is not running was opened."""

    root: str
    subvolume: str = ""
    has_apt: bool = False
    """Whether the rescue system can install the tools that it lacks."""
    names: dict[str, str] = {}
    """Devices as the system's own tables call them, with their names now."""
    unmounted: dict[str, str] = {}
    """Places in its fstab that could not be mounted, with the cause."""


class BootSetup(Frozen):
    """What the system's own boot tools have and support."""

    lacking: tuple[str, ...] = ()
    grub_options: tuple[str, ...] = ()
    """As `grub-install --help` lists them."""
    grub_platforms: tuple[str, ...] = ()
    """Those for which GRUB can read ZFS."""
    signed_folder: EfiFolder | None = None
    """The folder under /EFI in which the signed GRUB looks for its configuration."""
    grub_folder: str = "/boot/grub"
    menu_scripts: tuple[str, ...] = ()
    syntax_errors: dict[str, str] = {}
    """In GRUB's settings and hand-written menu entries, by file."""
    overriding_settings: tuple[str, ...] = ()
    """Files that set the kernel line anew after zinstall's drop-in."""
    started_by: str = ""
    """The boot loader that started the running system, if that says so."""
    masked_units: tuple[str, ...] = ()
    unfinished_packages: tuple[str, ...] = ()
    has_remote_keys: bool | None = None
    """Whether dropbear in the initramfs lets anybody in."""


class Machine(Frozen):
    """With `rescue`, the fields about software and mounts describe the opened system."""

    version: Literal[1] = 1
    architecture: str = "x86_64"
    firmware: Firmware = "uefi"
    firmware_bits: int | None = None
    """The width of UEFI, which need not be the processor's."""
    secure_boot: bool = False
    validation_disabled: bool = False
    """By `mokutil --disable-validation`."""
    memory: int = 0
    has_aes: bool = True
    has_systemd: bool = True
    rescue: Rescue | None = None
    boot_id: str = ""
    distribution: Distribution = Distribution()
    session: Session = Session()
    running_kernel: str = ""
    kernels: tuple[Kernel, ...] = ()
    """Oldest first, so the last is the one that GRUB starts."""
    packages: dict[str, str] = {}
    """Versions of the installed packages that matter to a conversion."""
    programs: tuple[str, ...] = ()
    has_contrib: bool = False
    zfs: Zfs = Zfs()
    disks: tuple[Disk, ...] = ()
    mounts: tuple[Mount, ...] = ()
    quotas: dict[str, Quotas] = {}
    """By mount point, where any are in force."""
    soundness: dict[str, Soundness] = {}
    """By mount point, on a running system."""
    physical_volumes: tuple[PhysicalVolume, ...] = ()
    swaps: tuple[Swap, ...] = ()
    fstab: tuple[FstabEntry, ...] = ()
    mount_units: tuple[str, ...] = ()
    """Places that a hand-written or snap .mount unit mounts at boot."""
    units: dict[str, FstabEntry] = {}
    """The hand-written .mount and .swap units, by their paths."""
    crypttab: tuple[CrypttabEntry, ...] = ()
    arrays: tuple[str, ...] | None = None
    """The ARRAY lines of mdadm.conf. None if they were not recorded."""
    kernel_arguments: tuple[str, ...] = ()
    """Those in GRUB's settings that are about storage."""
    folders: dict[str, str] = {}
    """Well-known folders that exist, each with where it really is."""
    workloads: dict[str, str] = {}
    """Folders of databases and disk images, with what they hold."""
    container_stores: tuple[ContainerStore, ...] = ()
    subvolumes: tuple[BtrfsSubvolume, ...] = ()
    boot_used: int = 0
    boot_images: tuple[str, ...] = ()
    hooked_keys: tuple[str, ...] = ()
    """crypttab's key files that a hook of the owner's puts into the initramfs."""
    encrypted_folders: tuple[str, ...] = ()
    """The topmost folders under fscrypt that a quick look found."""
    boot_setup: BootSetup | None = None
    """None if it was not recorded."""
    unknown: dict[str, str] = {}
    """Probes that failed, with the cause. Their fields above say nothing."""

    @property
    def checks_modules(self) -> bool:
        """Whether a kernel loads only modules that an enrolled key has signed."""
        return self.secure_boot and not self.validation_disabled

    def devices(self) -> Iterator[tuple[Disk, BlockDevice]]:
        for disk in self.disks:
            for device in disk.tree():
                yield disk, device

    def named(self, name: str) -> list[tuple[Disk, BlockDevice]]:
        """What a name in this system's fstab or crypttab means."""
        name = self.rescue.names.get(name, name) if self.rescue else name
        return [(disk, device) for disk, device in self.devices() if device.answers_to(name)]

    def disks_behind(self, name: str) -> set[str]:
        return {disk.path for disk, _ in self.named(name)}

    def devices_of(self, mount: Mount) -> list[tuple[Disk, BlockDevice]]:
        """Every disk under a mount, with the device on it that holds the filesystem."""
        direct = [
            (disk, device)
            for disk, device in self.devices()
            if device.answers_to(mount.source) or (mount.number and device.number == mount.number)
        ]
        if mount.filesystem != "btrfs":
            return direct
        # A btrfs filesystem can span devices, and only one of them shows as mounted.
        uuids = {device.uuid for _, device in direct if device.uuid}
        return [(disk, device) for disk, device in self.devices() if device.uuid in uuids] or direct

    def mount_at(self, target: str) -> Mount | None:
        real = (m for m in reversed(self.mounts) if m.filesystem != "autofs" and not m.covered)
        return next((mount for mount in real if mount.target == target), None)
