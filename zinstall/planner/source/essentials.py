"""What any Debian needs to boot, log in and upgrade, as far as that is known without its dpkg."""

import re
from collections.abc import Iterable, Iterator

from zinstall.model.finding import Finding, blocker
from zinstall.model.paths import is_within
from zinstall.model.plan import Selection
from zinstall.model.systems import SYSTEM_MOUNTS

_PLACES = """
    /bin /sbin /lib /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/share
    /usr/bin/sh /usr/bin/dash /usr/bin/bash /usr/bin/login /usr/bin/mount /usr/bin/systemctl
    /usr/bin/udevadm /usr/bin/kmod /usr/bin/perl /usr/bin/dpkg /usr/bin/apt /usr/bin/apt-get
    /usr/sbin/init /usr/sbin/agetty /usr/lib/os-release /usr/lib/modules /usr/lib/udev/rules.d
    /usr/lib/systemd/systemd /usr/lib/systemd/system /usr/lib/systemd/system-generators
    /usr/lib/x86_64-linux-gnu/libc.so.6 /usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2
    /usr/lib/x86_64-linux-gnu/security /usr/lib/x86_64-linux-gnu/systemd
    /usr/lib64/ld-linux-x86-64.so.2 /usr/lib/apt /usr/lib/grub /usr/share/grub
    /usr/share/debconf /usr/share/dpkg /usr/share/initramfs-tools /usr/share/perl5
    /etc/fstab /etc/passwd /etc/shadow /etc/group /etc/nsswitch.conf /etc/login.defs
    /etc/os-release /etc/security /etc/systemd/system /etc/alternatives /etc/apt /etc/dpkg
    /etc/default/grub /etc/grub.d /etc/initramfs-tools /etc/kernel /boot/grub
    /etc/pam.d/login /etc/pam.d/common-auth /etc/pam.d/common-account
    /etc/pam.d/common-password /etc/pam.d/common-session /etc/pam.d/common-session-noninteractive
    /var/cache/debconf/config.dat /var/cache/debconf/templates.dat
    /var/lib/dpkg/status /var/lib/dpkg/diversions /var/lib/dpkg/statoverride /var/lib/dkms
""".split()
ESSENTIAL_PLACES = (*SYSTEM_MOUNTS, *_PLACES)
# Nothing in these can go either. The modules that DKMS built belong to no package.
_WHOLE_FOLDERS = re.compile(
    r"(/var/lib/dpkg/(info|alternatives|triggers)|/usr/lib/modules/[^/]+/updates)(/|$)"
)
_MERGED = re.compile(r"^/(?=(s?bin|lib|lib64)/)")


def _kernel_places(versions: Iterable[str]) -> Iterator[str]:
    """Each kernel gets a new initramfs, which cannot be built without its modules."""
    for version in versions:
        yield from (f"/boot/vmlinuz-{version}", f"/usr/lib/modules/{version}/kernel")


def essential_in(path: str, kernels: Iterable[str] = ()) -> str | None:
    """Something that the system needs, and would lose with `path`."""
    merged = _MERGED.sub("/usr/", path)
    if _WHOLE_FOLDERS.match(merged):
        return path
    places = (*ESSENTIAL_PLACES, *_kernel_places(kernels))
    return next((place for place in places if is_within(place, merged)), None)


def skipped_by_choice(selection: Selection) -> list[str]:
    """The filesystems that the new system lacks, although they could have been copied."""
    return [m.target for m in selection.mounts if m.treatment == "skip" and "copy" in m.choices]


def exclusion_findings(paths: Iterable[str], kernels: tuple[str, ...] = ()) -> Iterator[Finding]:
    for path in paths:
        if needed := essential_in(path, kernels):
            yield needed_finding(path, needed)


def needed_finding(path: str, needed: str, package: str = "") -> Finding:
    origin = f", from the package {package}" if package else ""
    return blocker(
        "exclude-essential",
        f"{path} cannot be left out: the system needs {needed}{origin}.",
        "Exclude only what it can boot, log in and upgrade without.",
    )
