"""Reads any system's grub.cfg, and judges whether it starts that system."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from zinstall.model.layout import BootEnvironment

MENU_SCRIPTS = ("10_linux", "10_linux_zfs")
_ABOUT_OLD_STORAGE = ("resume=", "rootflags=", "rootfstype=")


class MenuEntry(NamedTuple):
    kernel: str
    arguments: list[str]

    @property
    def root(self) -> str:
        """The last one counts."""
        return next((w for w in reversed(self.arguments) if w.startswith("root=")), "no root=")


class Expected(NamedTuple):
    """A system as GRUB has to find it."""

    environment: BootEnvironment
    boot_uuid: str | None
    """Of the filesystem that holds /boot, if that is known."""
    is_default: bool = False
    """Whether all that GRUB generates must start it, or one entry anywhere will do."""

    def has(self, name: str, path: str) -> bool:
        """Whether GRUB's path is that of this file in /boot."""
        folder, _, found = path.rpartition("/")
        return found == name and (not self.is_default or folder == self.environment.grub_prefix)

    def is_root_of(self, entry: MenuEntry) -> bool:
        """AUTO stands for the pool's bootfs."""
        root = self.environment.root
        spellings = (f"ZFS={root}", f"zfs:{root}", "zfs:AUTO")
        return entry.root.removeprefix("root=") in spellings


def grub_uuid(pool_guid: str) -> str:
    return f"{int(pool_guid):016x}"


def menu_faults(config: str, system: Expected, kernels: Sequence[str]) -> list[str]:
    config = re.sub("[\"']", "", config)
    menu = _generated(config, system.environment.grub_prefix) if system.is_default else config
    lines = (line.split() for line in re.findall(r"(?m)^\s*linux(?:efi|16)?\s+(\S.*)", menu))
    entries = [MenuEntry(kernel, arguments) for kernel, *arguments in lines]
    if not entries or not kernels:
        return ["grub.cfg starts no kernel."]
    images = " ".join(re.findall(r"(?m)^\s*initrd(?:efi|16)?\s+(.*)", menu)).split()
    faults = []
    for version in kernels:
        starting = [entry for entry in entries if system.has(f"vmlinuz-{version}", entry.kernel)]
        if not starting:
            faults.append(f"grub.cfg does not load the kernel {version} from /boot.")
        elif not any(map(system.is_root_of, starting)):
            faults.append(_wrong_root(starting[0], system))
        if not any(system.has(f"initrd.img-{version}", image) for image in images):
            faults.append(f"grub.cfg does not load the initramfs for {version}.")
    for entry in entries if system.is_default else ():
        if not system.is_root_of(entry):
            faults.append(_wrong_root(entry, system))
        stale = (word for word in entry.arguments if word.startswith(_ABOUT_OLD_STORAGE))
        faults += [f"grub.cfg still has {word}." for word in stale]
    if system.boot_uuid and system.boot_uuid not in menu:
        faults.append("grub.cfg does not search for the filesystem that /boot is on.")
    return list(dict.fromkeys(faults))


def _generated(config: str, prefix: str) -> str:
    """Entries for other systems rightly name other disks."""
    sections = dict(re.findall(r"(?s)### BEGIN \S*/(\S+) ###(.*?)### END", config))
    plain, for_zfs = (sections.get(name, "") for name in MENU_SCRIPTS)
    # Ubuntu's script lists every system and snapshot on every pool. The first is the default.
    entries = re.findall(r"(?ms)^\s*menuentry\s.*?(?=^\s*menuentry\s|\Z)", for_zfs)
    others = (entry for entry in entries[1:] if f"{prefix}/vmlinuz" in entry)
    return "\n".join((plain, *entries[:1], *others))


def _wrong_root(entry: MenuEntry, system: Expected) -> str:
    return f"grub.cfg has {entry.root}, where the root is {system.environment.root}."


def first_kernel(config: str) -> str | None:
    """The version that the first generated entry starts."""
    found = re.search(r"(?ms)^### BEGIN \S*/10_linux.*?^\s*linux\s+\S*/vmlinuz-([^\s\"]+)", config)
    return found[1] if found else None
