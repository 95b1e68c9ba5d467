"""Where zinstall keeps things, and arithmetic on absolute paths."""

import re
from collections.abc import Container, Iterable, Iterator

STATE_FOLDER = "/var/lib/zinstall"
RECOVERY_FOLDER = f"{STATE_FOLDER}/recovery"
BACKUP_FOLDER = f"{STATE_FOLDER}/backup"
ALARM_NOTICE = f"{STATE_FOLDER}/alarm-notice"
RUNTIME_FOLDER = "/run/zinstall"
GRUB_FOLDER = "/boot/grub"
# What a switch puts on the old system, and what would mislead the new one.
OLD_UNIT = "/etc/systemd/system/zinstall-old-system.service"
OLD_UNIT_LINK = "/etc/systemd/system/multi-user.target.wants/zinstall-old-system.service"
OLD_MENU = "/boot/grub/zinstall-handover.cfg"
OLD_SWITCHING = "/boot/grub/zinstall-switching"
ONLY_IN_OLD_SYSTEM = (OLD_UNIT, OLD_UNIT_LINK, OLD_MENU, OLD_SWITCHING)
# On the rescue stick. The folder names its release, and holds the certificate that signs its ZFS.
STICK_FOLDER = "/etc/zinstall-stick"
STICK_CERTIFICATE = f"{STICK_FOLDER}/zfs.der"
STICK_MEDIUM = "/run/stick/medium"
STICK_PACKAGES = f"{STICK_MEDIUM}/packages"
SCRATCH_PARENT = "/var/tmp"
OPENED_SYSTEM = f"{RUNTIME_FOLDER}/system"
# These three are mounted only inside the worker's own namespace.
TARGET_ROOT = f"{RUNTIME_FOLDER}/target"
SOURCE_VIEWS = f"{RUNTIME_FOLDER}/source"
TARGET_EFI = f"{RUNTIME_FOLDER}/efi"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_within_any(path: str, folders: Iterable[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def nearest(path: str, folders: Iterable[str]) -> str:
    """The deepest of `folders` that holds `path`; the root when none does."""
    return max((folder for folder in folders if is_within(path, folder)), key=len, default="/")


def lineage(path: str) -> Iterator[str]:
    """A tidy path or a dataset's name, and then each that is above it."""
    while path:
        yield path
        parent, slash, own = path.rpartition("/")
        path = parent or (slash if own else "")


def enclosing(path: str, folders: Container[str]) -> str | None:
    """The deepest of `folders` that holds `path`, found as quickly in a large set as in a small."""
    return next((folder for folder in lineage(path) if folder in folders), None)


def relative(path: str, folder: str) -> str:
    return path[len(folder) :].lstrip("/")


def tidy(path: str) -> str:
    return "/" + "/".join(part for part in path.split("/") if part not in ("", "."))


def unescape(field: str) -> str:
    """Undo the octal escapes of fstab and the kernel's mount tables."""
    raw = field.encode(errors="surrogateescape")
    plain = re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), raw)
    return plain.decode(errors="surrogateescape")
