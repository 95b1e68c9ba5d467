"""Gathers every probe into one Machine."""

import contextlib
import platform
import re
from collections.abc import Awaitable, Callable
from typing import Any

from zinstall.model.errors import UserError
from zinstall.model.machine import Distribution, Machine, Zfs
from zinstall.model.tables import crypttab_entries, fstab_entries
from zinstall.probe import filesystems
from zinstall.probe.disks import probe_disks
from zinstall.probe.session import probe_session
from zinstall.system import apt, zfs
from zinstall.system.host import Host
from zinstall.system.kernels import installed_kernels
from zinstall.system.tree import Tree

_PACKAGES = (
    *("zfs*", "linux-image-*", "linux-headers-*", "grub*", "shim-signed"),
    *("initramfs-tools", "dracut", "efibootmgr", "console-setup"),
)
_PROGRAMS = ("zpool", "zfs", "sgdisk", "mkfs.vfat", "rsync", "smartctl", "udevadm")
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


async def probe_machine(host: Host, with_smart: bool = True) -> Machine:
    distribution = _distribution(host)
    probes: dict[str, Callable[[], Any]] = {
        "session": lambda: probe_session(host),
        "kernels": lambda: installed_kernels(Tree(host.root)),
        "packages": lambda: apt.installed_packages(host, _PACKAGES),
        "has_contrib": lambda: not apt.contrib_sources(host, distribution.codename),
        "zfs": lambda: _zfs(host),
        "disks": lambda: probe_disks(host, with_smart),
        "mounts": lambda: filesystems.probe_mounts(host),
        "swaps": lambda: filesystems.probe_swaps(host),
        "fstab": lambda: fstab_entries(host.read("/etc/fstab")),
        "mount_units": lambda: filesystems.probe_mount_units(host),
        "crypttab": lambda: crypttab_entries(host.read("/etc/crypttab")),
        "folders": lambda: filesystems.probe_folders(host),
        "boot_used": lambda: filesystems.probe_boot_size(host),
    }
    found: dict[str, Any] = {}
    unknown = {}
    for name, probe in probes.items():
        try:
            result = probe()
            found[name] = await result if isinstance(result, Awaitable) else result
        except (OSError, UserError) as error:
            unknown[name] = str(error)
    return Machine(
        architecture=platform.machine(),
        firmware="uefi" if host.path("/sys/firmware/efi").is_dir() else "bios",
        secure_boot=_secure_boot(host),
        has_systemd=host.has_systemd,
        boot_id=host.boot_id,
        distribution=distribution,
        running_kernel=host.read("/proc/sys/kernel/osrelease").strip(),
        programs=tuple(filter(host.has_program, _PROGRAMS)),
        unknown=unknown,
        **found,
    )


def _distribution(host: Host) -> Distribution:
    text = host.read("/etc/os-release") or host.read("/usr/lib/os-release")
    values = {
        key: value.strip().strip("\"'") for key, value in re.findall(r"(?m)^(\w+)=(.*)", text)
    }
    return Distribution(
        id=values.get("ID", "unknown"),
        like=tuple(values.get("ID_LIKE", "").split()),
        version=values.get("VERSION_ID", ""),
        codename=values.get("VERSION_CODENAME", ""),
        name=values.get("PRETTY_NAME", "an unknown system"),
    )


def _secure_boot(host: Host) -> bool:
    with contextlib.suppress(OSError):
        return host.read(_SECURE_BOOT).endswith("\x01")
    return False


async def _zfs(host: Host) -> Zfs:
    scan_unit = "/etc/systemd/system/zfs-import.target.wants/zfs-import-scan.service"
    return Zfs(
        loaded=zfs.module_loaded(host),
        feature_sets=tuple(
            n for n in Tree(host.root).names("/usr/share/zfs/compatibility.d") if "grub" in n
        ),
        imported=tuple(await zfs.imported_pools(host)),
        imports_by_scan=host.path(scan_unit).is_symlink() and not host.read("/etc/zfs/zpool.cache"),
    )
