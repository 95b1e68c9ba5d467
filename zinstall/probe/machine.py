"""Gathers every probe into one Machine."""

import platform
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import UserError
from zinstall.model.kernel_line import storage_arguments
from zinstall.model.machine import Distribution, Machine, Pool, Zfs
from zinstall.model.tables import crypttab_entries
from zinstall.probe import filesystems, initramfs
from zinstall.probe.boot import probe_boot_setup
from zinstall.probe.containers import probe_container_stores
from zinstall.probe.disks import probe_disks
from zinstall.probe.fscrypt import probe_encrypted_folders
from zinstall.probe.quotas import probe_quotas
from zinstall.probe.session import probe_session
from zinstall.probe.shrinking import probe_physical_volumes, probe_soundness
from zinstall.system import apt, apt_sources, efi, grub, secure_boot, zfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.kernels import installed_kernels
from zinstall.system.tree import Tree

PACKAGES = (
    *("zfs*", "linux-image-*", "linux-headers-*", "grub*", "shim-signed"),
    *("initramfs-tools", "dracut", "efibootmgr", "console-setup", "dropbear-initramfs", "sanoid"),
    *("cryptsetup*", "keyutils", "mdadm", "systemd", "systemd-cryptsetup", "systemd-zram-*"),
    *("mokutil", "openssl", "systemd-boot", "refind"),
)
_PROGRAMS = "zpool zfs sgdisk mkfs.vfat rsync smartctl udevadm cryptsetup syncoid".split()

Device = TypeVar("Device", bound=BlockDevice)


async def probe_machine(
    host: Host, quick: bool = False, system: Installation | None = None
) -> Machine:
    """The hardware and tools are the host's. The rest is `system`'s, by default the running one.

    `quick` leaves out SMART and apt's sources, which only a plan needs.
    """
    system = system or Installation(host)
    tree = system.tree
    distribution = probe_distribution(tree)
    probes: dict[str, Callable[[], Any]] = {
        "session": lambda: probe_session(host),
        "kernels": lambda: installed_kernels(tree),
        "packages": lambda: apt.installed_packages(host, PACKAGES, system.root),
        "has_contrib": lambda: not quick and _has_contrib(system),
        "zfs": lambda: _zfs(system),
        "disks": lambda: _disks(system, with_smart=not quick),
        "mounts": lambda: filesystems.probe_mounts(system),
        "quotas": lambda: probe_quotas(system),
        "soundness": lambda: probe_soundness(system),
        "physical_volumes": lambda: () if quick or system.root else probe_physical_volumes(host),
        "swaps": lambda: filesystems.probe_swaps(host),
        "fstab": lambda: filesystems.probe_fstab(system),
        "mount_units": lambda: filesystems.probe_mount_units(tree),
        "units": lambda: filesystems.probe_units(tree),
        "arrays": lambda: filesystems.probe_arrays(tree),
        "kernel_arguments": lambda: storage_arguments(
            "\n".join(map(tree.read, grub.owners_settings(tree)))
        ),
        "crypttab": lambda: crypttab_entries(tree.read("/etc/crypttab")),
        "folders": lambda: filesystems.probe_folders(tree),
        "workloads": lambda: filesystems.probe_workloads(system),
        "container_stores": lambda: probe_container_stores(system),
        "subvolumes": lambda: filesystems.probe_subvolumes(system),
        "boot_used": lambda: filesystems.probe_boot_size(tree),
        "boot_images": lambda: initramfs.probe_boot_images(tree),
        "boot_setup": lambda: probe_boot_setup(system),
        "hooked_keys": lambda: initramfs.probe_hooked_keys(tree),
        "encrypted_folders": lambda: probe_encrypted_folders(system),
    }
    found: dict[str, Any] = {}
    unknown = {}
    for name, probe in probes.items():
        try:
            result = probe()
            found[name] = await result if isinstance(result, Awaitable) else result
        except (OSError, UserError) as error:
            unknown[name] = str(error)
    memory = re.search(r"MemTotal:\s*(\d+)", host.read("/proc/meminfo"))
    flags = re.search(r"(?m)^flags\s*:(.*)", host.read("/proc/cpuinfo"))
    return Machine(
        architecture=platform.machine(),
        firmware="uefi" if efi.is_in_use(host) else "bios",
        firmware_bits=efi.firmware_bits(host),
        secure_boot=secure_boot.is_enforced(host),
        validation_disabled=secure_boot.is_validation_disabled(host),
        memory=int(memory[1]) * 1024 if memory else 0,
        has_aes=flags is None or "aes" in flags[1].split(),
        has_systemd=tree.exists("/lib/systemd/systemd") if system.root else host.has_systemd,
        rescue=system.rescue,
        boot_id=host.boot_id,
        distribution=distribution,
        running_kernel=host.read("/proc/sys/kernel/osrelease").strip(),
        programs=tuple(filter(host.has_program, _PROGRAMS)),
        unknown=unknown,
        **found,
    )


def probe_distribution(tree: Tree) -> Distribution:
    text = tree.read("/etc/os-release") or tree.read("/usr/lib/os-release")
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


async def _has_contrib(system: Installation) -> bool:
    sources = await apt.Apt(system.host, system.root, apt.READ_ONLY).sources()
    return apt_sources.has_contrib(sources)


async def _disks(system: Installation, with_smart: bool) -> tuple[Disk, ...]:
    def seen_from_inside(device: Device) -> Device:
        return device.but(
            mountpoints=tuple(system.inside(place) or place for place in device.mountpoints),
            children=tuple(map(seen_from_inside, device.children)),
        )

    return tuple(map(seen_from_inside, await probe_disks(system.host, with_smart)))


async def _zfs(system: Installation) -> Zfs:
    host, tree = system.host, system.tree
    scan_unit = "/etc/systemd/system/zfs-import.target.wants/zfs-import-scan.service"
    cache = zfs.pool_cache(tree)
    suspended = zfs.suspended_pools(host)
    return Zfs(
        loaded=zfs.module_loaded(host),
        version=await zfs.module_version(host),
        feature_sets=tuple(
            n for n in Tree(host.root).names("/usr/share/zfs/compatibility.d") if "grub" in n
        ),
        imported=tuple(
            [
                p if p.name in suspended else await _described(host, p)
                for p in await zfs.imported_pools(host)
            ]
        ),
        cached=zfs.cached_pools(cache),
        imports_by_scan=tree.entry(scan_unit).is_symlink() and not cache,
    )


async def _described(host: Host, pool: Pool) -> Pool:
    used = await zfs.dataset_property(host, pool.name, "used")
    members = await zfs.pool_members(host, pool.name)
    return pool.but(members=members, used=int(used) if used.isdigit() else None)
