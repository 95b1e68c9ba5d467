"""What a system's own dpkg knows of the packages that it cannot do without."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from zinstall.system.installation import Installation

# Besides those that Debian itself marks as essential or protected.
_NEEDED = """
    linux-image-* grub* shim-signed initramfs-tools dracut busybox* efibootmgr zfs-dkms
    zfsutils-linux zfs-initramfs zfs-dracut cryptsetup* mdadm systemd systemd-sysv udev kmod dbus
    login passwd sudo openssh-server dropbear* ifupdown network-manager
    firmware-* lvm2 console-setup apt debian-archive-keyring ubuntu-keyring
""".split()
_COLUMNS = (
    "${db:Status-Status}\\t${binary:Package}\\t${Essential} ${Protected}\\t"
    "${Provides}\\t${Pre-Depends}, ${Depends}\\n"
)
_NAME = re.compile(r"(?:^|[,|])\s*([a-z0-9][a-z0-9+.-]+)")
_DIVERSION = re.compile(r"(?:locally diverted|diverted by \S+|package diverts others) to: ")


async def needed_packages(system: Installation) -> list[str]:
    """Those for booting, logging in and upgrading, with all that they depend on."""
    listing = await _query(system, "--show", f"--showformat={_COLUMNS}")
    providers: dict[str, list[str]] = defaultdict(list)
    dependencies: dict[str, list[str]] = {}
    pending = []
    for row in (line.split("\t") for line in listing.split("\n")):
        if len(row) != 5 or row[0] in ("not-installed", "config-files"):
            continue
        _, package, marks, provides, depends = row
        name, _, architecture = package.partition(":")
        if architecture not in ("", "amd64"):
            continue
        dependencies[package] = _NAME.findall(depends)
        for provided in (name, *_NAME.findall(provides)):
            providers[provided].append(package)
        if "yes" in marks or any(fnmatchcase(name, pattern) for pattern in _NEEDED):
            pending.append(package)
    if "zfs-dkms" in dependencies:
        # Without them, the next upgrade of ZFS leaves a kernel that cannot mount its root.
        pending += [package for package in dependencies if package.startswith("linux-headers-")]
    needed = set()
    while pending:
        if (package := pending.pop()) not in needed:
            needed.add(package)
            pending += [other for name in dependencies[package] for other in providers[name]]
    return sorted(needed)


async def package_files(system: Installation, packages: list[str]) -> dict[str, str]:
    """Each path that they ship, folders included, with its package."""
    if not packages:
        return {}
    lists = (await _query(system, "--listfiles", *packages)).split("\n\n")
    return {
        path: package
        for package, listed in zip(packages, lists, strict=True)
        for path in _paths(listed)
    }


def _paths(listed: str) -> Iterator[str]:
    lines = (_DIVERSION.sub("", line, count=1) for line in listed.split("\n"))
    return (line for line in lines if line.startswith("/"))


async def _query(system: Installation, *words: str) -> str:
    return await system.host.query("dpkg-query", *words, root=system.root)
