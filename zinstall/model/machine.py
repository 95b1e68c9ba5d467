from collections.abc import Iterator
from typing import Literal

from zinstall.model.base import Frozen
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.tables import CrypttabEntry, FstabEntry

Firmware = Literal["uefi", "bios"]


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


class Kernel(Frozen):
    version: str
    has_zfs: bool
    has_headers: bool


class Pool(Frozen):
    name: str
    guid: str
    devices: tuple[str, ...] = ()


class Zfs(Frozen):
    loaded: bool = False
    feature_sets: tuple[str, ...] = ()
    imported: tuple[Pool, ...] = ()
    imports_by_scan: bool = False
    """At boot, this system imports every pool that it can see."""


class Session(Frozen):
    is_root: bool = False
    remote: bool = False
    at_console: bool = False
    root_password_usable: bool = False
    on_battery: bool = False


class Machine(Frozen):
    version: Literal[1] = 1
    architecture: str = "x86_64"
    firmware: Firmware = "uefi"
    secure_boot: bool = False
    has_systemd: bool = True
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
    swaps: tuple[Swap, ...] = ()
    fstab: tuple[FstabEntry, ...] = ()
    mount_units: tuple[str, ...] = ()
    """Places that a hand-written or snap .mount unit mounts at boot."""
    crypttab: tuple[CrypttabEntry, ...] = ()
    folders: dict[str, str] = {}
    """Well-known folders that exist, each with where it really is."""
    boot_used: int = 0
    unknown: dict[str, str] = {}
    """Probes that failed, with the cause. Their fields above say nothing."""

    def devices(self) -> Iterator[tuple[Disk, BlockDevice]]:
        for disk in self.disks:
            for device in disk.tree():
                yield disk, device

    def disks_behind(self, name: str) -> set[str]:
        return {disk.path for disk, device in self.devices() if device.answers_to(name)}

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
        real = (mount for mount in reversed(self.mounts) if mount.filesystem != "autofs")
        return next((mount for mount in real if mount.target == target), None)
