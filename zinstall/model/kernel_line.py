"""The kernel arguments that are about storage."""

import re

from zinstall.model.tables import plain_uuid

ABOUT_THE_ROOT = (
    *("root", "rootflags", "rootfstype", "resume", "resume_offset"),
    *("mount.usr", "mount.usrflags", "mount.usrfstype", "cryptdevice", "cryptkey", "cryptopts"),
)
_ARGUMENT = re.compile(
    rf"(?<![^\s\"'=])(?:{'|'.join(map(re.escape, ABOUT_THE_ROOT))}"
    r"|(?:rd\.)?luks(?:\.(?:uuid|name|key|options|data|crypttab))?"
    r"|rd\.(?:lvm\.lv|lvm\.vg|md\.uuid|dm\.uuid))=[^\s\"']*",
    re.ASCII,
)
_LUKS_UUID = re.compile(r"(?:luks-)?([0-9a-fA-F-]{8,})(?:=.*)?")


def storage_arguments(settings: str) -> tuple[str, ...]:
    """Those that GRUB's settings spell out."""
    active = re.sub(r"(?m)(^|[ \t])#[^\n]*", "", settings)
    return tuple(dict.fromkeys(_ARGUMENT.findall(active)))


def key_of(argument: str) -> str:
    """systemd reads each with and without rd., which confines it to the initramfs."""
    return argument.partition("=")[0].removeprefix("rd.")


def device_named(argument: str) -> str | None:
    """A UUID without its punctuation, a volume group, or `group/volume`."""
    key, value = key_of(argument), argument.partition("=")[2]
    if key.startswith("luks."):
        match = _LUKS_UUID.fullmatch(value)
        return plain_uuid(match[1]) if match else None
    return plain_uuid(value) if key == "md.uuid" else value
