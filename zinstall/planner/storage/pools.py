import re
from collections.abc import Iterable, Mapping, Sequence

from zinstall.model.answers import PoolOptions
from zinstall.model.disk import Disk
from zinstall.model.layout import PoolPlan
from zinstall.model.machine import Machine

_COMMON = {"acltype": "posixacl", "xattr": "sa", "relatime": "on", "canmount": "off"}
_ENCRYPTED = {"encryption": "on", "keyformat": "passphrase", "keylocation": "prompt"}
# ZFS stops widening its uberblock slots at 8 KiB; GRUB does not, and would miss the newest.
_GRUB_MAX_ASHIFT = 13
_DEBIAN_ZFS = {"12": (2, 1), "13": (2, 3)}
OLDEST_ZFS = (2, 1)


def parse_version(text: str) -> tuple[int, ...]:
    match = re.match(r"(?:\d+:)?(\d+)(?:\.(\d+))?", text)
    return (int(match[1]), int(match[2] or 0)) if match else ()


def version_of(machine: Machine, package: str) -> tuple[int, ...]:
    return parse_version(machine.packages.get(package, ""))


def system_zfs(machine: Machine) -> tuple[int, ...]:
    """The ZFS that the new system will run: the installed one, or else that of its release."""
    system = machine.distribution
    packaged = _DEBIAN_ZFS.get(system.version) if system.id == "debian" else None
    return version_of(machine, "zfsutils-linux") or packaged or OLDEST_ZFS


def made_by_newer_zfs(machine: Machine, is_from_backup: bool = False) -> bool:
    is_other_system = is_from_backup or machine.rescue is not None
    return is_other_system and parse_version(machine.zfs.version) > system_zfs(machine)


def boot_features(machine: Machine, is_from_backup: bool = False) -> str:
    """A named set, so that a later `zpool upgrade` cannot make the pool unreadable to GRUB."""
    if version_of(machine, "grub2-common") >= (2, 12) and not made_by_newer_zfs(
        machine, is_from_backup
    ):
        return "grub2"
    # Older GRUBs fail on a snapshotted pool with extensible_dataset, which these two lack.
    both_know_it = "grub2-2.06" in machine.zfs.feature_sets and system_zfs(machine) >= (2, 2)
    return "grub2-2.06" if both_know_it else "zol-0.6.1"


def _root_features(machine: Machine, is_from_backup: bool) -> dict[str, str]:
    if not made_by_newer_zfs(machine, is_from_backup):
        return {}
    major, minor = system_zfs(machine)
    return {"compatibility": f"openzfs-{major}.{minor}-linux"}


def _wants_trim(disk: Disk) -> bool:
    is_flash = disk.rotational is False or (
        disk.smart is not None and disk.smart.rotation_rate == 0
    )
    return is_flash and disk.can_discard


def plan_pools(
    machine: Machine,
    options: PoolOptions,
    disks: Sequence[Disk],
    ashift: int,
    is_from_backup: bool = False,
) -> tuple[PoolPlan, PoolPlan]:
    trim = {"autotrim": "on"} if any(map(_wants_trim, disks)) else {}
    boot_pool = PoolPlan(
        role="bpool",
        name=options.boot_name,
        options={
            "ashift": str(min(ashift, _GRUB_MAX_ASHIFT)),
            "compatibility": boot_features(machine, is_from_backup),
            **trim,
        },
        properties={**_COMMON, "compression": "lz4", "devices": "off"},
    )
    root_pool = PoolPlan(
        role="rpool",
        name=options.name,
        options={"ashift": str(ashift), **_root_features(machine, is_from_backup), **trim},
        properties={
            **_COMMON,
            "dnodesize": "auto",
            "compression": options.compression,
            **(_ENCRYPTED if options.encryption == "native" else {}),
        },
    )
    return boot_pool, root_pool


def fitted_to(pool: PoolPlan, disk: Disk, ashift: int) -> PoolPlan:
    """The same pool, for another disk."""
    options = {name: value for name, value in pool.options.items() if name != "autotrim"}
    options["ashift"] = str(min(ashift, _GRUB_MAX_ASHIFT) if pool.role == "bpool" else ashift)
    return pool.but(options=options | ({"autotrim": "on"} if _wants_trim(disk) else {}))


def taken_pool_names(machine: Machine, targets: Sequence[Disk]) -> dict[str, str]:
    """Names that the boot, which imports by name, could confuse with ours, and where they are."""
    erased = {device.path for disk in targets for device in disk.tree()}
    taken = {
        device.label: f"on {disk.path}"
        for disk, device in machine.devices()
        if device.filesystem == "zfs_member" and device.label and device.path not in erased
    }
    taken |= {pool.name: "imported at boot" for pool in machine.zfs.cached}
    return taken | {pool.name: "imported now" for pool in machine.zfs.imported}


def free_pool_name(wanted: str, taken: set[str]) -> str:
    candidates = (wanted, *(f"{wanted}{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in candidates if name not in taken)


def free_pool_names(wanted: Mapping[str, str], taken: Iterable[str]) -> dict[str, str]:
    """By the same keys, and each unlike the others."""
    names: dict[str, str] = {}
    used = {*taken}
    for key, name in wanted.items():
        names[key] = free_pool_name(name, used)
        used.add(names[key])
    return names
