"""The installed systems that a rescue shell can see."""

from zinstall.model.base import Frozen
from zinstall.model.text import printable, size_text

NO_ZFS_ADVICE = (
    "In a Debian rescue system, `zinstall get-zfs` or the wizard installs it. Elsewhere, install "
    "it yourself, or start a stick that `zinstall rescue-image` has made."
)
# Filesystems that hold everything a Linux file has, and so can be copied exactly.
COPYABLE = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "jfs", "reiserfs", "bcachefs")
SYSTEM_MOUNTS = ("/", "/boot", "/etc", "/usr", "/var", "/var/lib", "/var/lib/dpkg")


class InstalledSystem(Frozen):
    root: str
    """The value for source.root: a name that survives a reboot."""
    subvolume: str
    device: str
    filesystem: str
    size: int
    name: str
    hostname: str

    @property
    def description(self) -> str:
        called = f' "{self.hostname}"' if self.hostname else ""
        inside = f", subvolume {self.subvolume}" if self.subvolume else ""
        return printable(
            f"{self.name}{called} on {self.device} "
            f"({self.filesystem}, {size_text(self.size)}{inside})"
        )


class Discovery(Frozen):
    systems: tuple[InstalledSystem, ...] = ()
    locked: tuple[str, ...] = ()
    """LUKS volumes that none of the passphrases opens."""
    problems: tuple[str, ...] = ()


def is_live_root(filesystem: str | None) -> bool:
    """Whether a system with this on / is a rescue system, which is not itself to be converted."""
    return filesystem not in (*COPYABLE, "zfs")
