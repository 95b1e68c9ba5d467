"""The systems that scenarios boot, each derived from a base tree."""

from dataclasses import dataclass
from pathlib import Path

from tests.lab import host
from tests.lab.base import SUITE

FILES = Path(__file__).parent / "files"
SOURCE_PASSPHRASE = "the old passphrase"


@dataclass(frozen=True)
class Flavour:
    name: str
    uefi: bool
    install: tuple[str, ...]
    remove: tuple[str, ...] = ()
    trimmed: bool = True
    separate_home: bool = False
    swap_partition: bool = False
    has_zfs: bool = True
    suite: str = SUITE
    # From the mirror: `fetch` is installed, and `spare` joins the repository on the disk.
    fetch: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()
    # Serial and size of the disks that the flavour's layout.sh fills. Without them: plain ext4.
    layout: tuple[tuple[str, str], ...] = ()
    secure_boot: bool = False
    unlocks_over_ssh: bool = False

    @property
    def serials(self):
        return [serial for serial, _ in self.layout] or ["OLD"]

    @property
    def files(self):
        """The flavour whose plain image it is made from."""
        return self

    @property
    def passphrase(self):
        """What its boot asks for at the console."""
        return None

    @property
    def script_folders(self):
        """Those of all flavours, then those of its kind, then its own."""
        return (".", *["secure-boot"] * self.secure_boot, self.name)

    def script(self, stage):
        paths = (FILES / folder / f"{stage}.sh" for folder in self.script_folders)
        return "".join(path.read_text() for path in paths if path.exists())


class FromTheMirror(Flavour):
    """Its scripts fetch what only they can name."""

    def script(self, stage):
        text = super().script(stage)
        return text and f"MIRROR={host.mirror()}\n{text}"


class OnOneDisk(Flavour):
    """As Debian's installer lays a disk out. All with one kind of firmware have the same files."""

    @property
    def files(self):
        return ONE_DISK_UEFI if self.uefi else ONE_DISK_BIOS

    @property
    def passphrase(self):
        return SOURCE_PASSPHRASE if "luks" in self.name else None

    @property
    def script_folders(self):
        return (".", "one-disk", self.name)


FOR_LUKS = ("cryptsetup", "cryptsetup-initramfs", "keyutils", "systemd-cryptsetup")

STOCK_UEFI = Flavour(
    "stock-uefi",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed"),
    remove=("gdisk",),
    trimmed=False,
    swap_partition=True,
    spare=("sanoid",),
)
SMALL_BIOS = Flavour(
    "small-bios", False, ("grub-pc", "zfs-initramfs"), separate_home=True, spare=FOR_LUKS
)
SMALL_UEFI = Flavour("small-uefi", True, ("grub-efi-amd64", "grub-pc-bin", "zfs-initramfs"))
BARE_BIOS = Flavour(
    "bare-bios",
    uefi=False,
    install=("grub-pc", "lvm2", "mdadm", "cryptsetup-bin"),
    remove=("zfs-dkms", "zfsutils-linux", "zfs-zed", "gdisk"),
    has_zfs=False,
    fetch=("openssl",),  # DKMS signs with it.
)
RESCUE = Flavour(
    "rescue",
    uefi=False,
    install=(),
    fetch=("cryptsetup-bin", "lvm2", "mdadm", "xfsprogs", "btrfs-progs", "fdisk"),
)
LUKS_LVM = Flavour(
    "luks-lvm",
    uefi=False,
    install=("grub-pc",),
    remove=("zfs-dkms", "zfsutils-linux", "zfs-zed"),
    has_zfs=False,
    suite="bookworm",
    fetch=("cryptsetup-initramfs", "dropbear-initramfs", "lvm2", "xfsprogs", "btrfs-progs"),
    spare=("keyutils",),
    layout=(("OLD", "5G"), ("DATA", "512M")),
    unlocks_over_ssh=True,
)
MD_RAID = Flavour(
    "md-raid",
    uefi=True,
    install=("grub-efi-amd64", "grub-pc-bin", "zfs-initramfs", "lvm2", "mdadm"),
    spare=FOR_LUKS,
    layout=(("OLD", "8G"), ("TWIN", "8G")),
)
SECURE_BTRFS = Flavour(
    "secure-btrfs",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed"),
    fetch=(
        *("dracut", "btrfs-progs", "mokutil", "bindfs", "fuse3"),
        *("docker.io", "docker-cli", "podman"),
    ),
    spare=("zfs-dracut", "systemd-zram-generator"),
    layout=(("OLD", "5G"),),
    secure_boot=True,
)
KEPT_UEFI = Flavour(
    "kept-uefi",
    uefi=True,
    install=("grub-efi-amd64", "zfs-initramfs", "mdadm"),
    fetch=("cryptsetup", "systemd-cryptsetup"),
    spare=("sanoid", "fio"),
)
KEPT_BIOS = Flavour(
    "kept-bios", False, ("grub-pc", "zfs-initramfs", "mdadm"), fetch=FOR_LUKS, spare=("sanoid",)
)
KEPT_SECURE = Flavour(
    "kept-secure",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed"),
    fetch=("dracut", "mokutil", "openssl"),
    spare=("zfs-dracut", "sanoid"),
    secure_boot=True,
)
KEPT_OLD = Flavour(
    "kept-old",
    uefi=False,
    install=("grub-pc", "zfs-initramfs"),
    suite="bookworm",
    fetch=("cryptsetup", "cryptsetup-initramfs", "keyutils"),
    spare=("sanoid",),
)
STOCK_OLD = Flavour(
    "stock-old",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed", "grub-pc-bin"),
    remove=("zfs-dkms", "zfsutils-linux", "zfs-zed"),
    trimmed=False,
    has_zfs=False,
    suite="bookworm",
)
BEHIND_UEFI = FromTheMirror(
    "behind-uefi",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed"),
    remove=("zfs-dkms", "zfsutils-linux", "zfs-zed", "gdisk"),
    trimmed=False,
    has_zfs=False,
)
SERVERS = ("postgresql", "docker.io", "docker-cli")
BUSY_UEFI = Flavour(
    "busy-uefi", True, ("grub-efi-amd64", "zfs-initramfs"), fetch=SERVERS, spare=("sanoid",)
)
BUSY_BIOS = Flavour(
    "busy-bios", False, ("grub-pc", "zfs-initramfs"), separate_home=True, fetch=SERVERS
)
ONE_DISK_UEFI = OnOneDisk(
    "one-disk-uefi",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed", "zfs-initramfs"),
    fetch=(*FOR_LUKS, "lvm2", "btrfs-progs", "e2fsprogs", "ntfs-3g"),
)
ONE_DISK_BIOS = OnOneDisk(
    "one-disk-bios", False, ("grub-pc", "zfs-initramfs"), fetch=("e2fsprogs",)
)
DEFAULT_LAYOUT = OnOneDisk("default-layout", True, (), layout=(("OLD", "12G"),))
LUKS_LAYOUT = OnOneDisk("luks-layout", True, (), layout=(("OLD", "13G"),))
BTRFS_LAYOUT = OnOneDisk("btrfs-layout", True, (), layout=(("OLD", "12G"),))
MBR_LAYOUT = OnOneDisk("mbr-layout", False, (), layout=(("OLD", "12G"),))
DUAL_BOOT = OnOneDisk("dual-boot", True, (), layout=(("OLD", "12G"),))
