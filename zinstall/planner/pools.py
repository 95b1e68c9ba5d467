import re

from zinstall.model.answers import PoolOptions
from zinstall.model.disk import Disk
from zinstall.model.machine import Machine
from zinstall.model.plan import PoolPlan

_COMMON = {"acltype": "posixacl", "xattr": "sa", "relatime": "on", "canmount": "off"}
_ENCRYPTED = {"encryption": "on", "keyformat": "passphrase", "keylocation": "prompt"}
# ZFS stops widening its uberblock slots at 8 KiB; GRUB does not, and would miss the newest.
_GRUB_MAX_ASHIFT = 13


def version_of(machine: Machine, package: str) -> tuple[int, ...]:
    match = re.match(r"(?:\d+:)?(\d+)\.(\d+)", machine.packages.get(package, ""))
    return tuple(map(int, match.groups())) if match else ()


def boot_features(machine: Machine) -> str:
    """A named set, so that a later `zpool upgrade` cannot make the pool unreadable to GRUB."""
    if version_of(machine, "grub2-common") >= (2, 12):
        return "grub2"
    # Older GRUBs fail on a snapshotted pool with extensible_dataset, which these two lack.
    return "grub2-2.06" if "grub2-2.06" in machine.zfs.feature_sets else "zol-0.6.1"


def plan_pools(
    machine: Machine, options: PoolOptions, disk: Disk, ashift: int
) -> tuple[PoolPlan, PoolPlan]:
    is_flash = disk.rotational is False or (
        disk.smart is not None and disk.smart.rotation_rate == 0
    )
    trim = {"autotrim": "on"} if is_flash and disk.can_discard else {}
    boot_pool = PoolPlan(
        role="bpool",
        name=options.boot_name,
        options={
            "ashift": str(min(ashift, _GRUB_MAX_ASHIFT)),
            "compatibility": boot_features(machine),
            **trim,
        },
        properties={**_COMMON, "compression": "lz4", "devices": "off"},
    )
    root_pool = PoolPlan(
        role="rpool",
        name=options.name,
        options={"ashift": str(ashift), **trim},
        properties={
            **_COMMON,
            "dnodesize": "auto",
            "compression": options.compression,
            **(_ENCRYPTED if options.encryption == "native" else {}),
        },
    )
    return boot_pool, root_pool


def taken_pool_names(machine: Machine, targets: list[Disk]) -> dict[str, str]:
    """Names that the boot, which imports by name, could confuse with ours, and where they are."""
    taken = {
        device.label: f"on {disk.path}"
        for disk, device in machine.devices()
        if device.filesystem == "zfs_member" and device.label and disk not in targets
    }
    return taken | {pool.name: "imported now" for pool in machine.zfs.imported}


def free_pool_name(wanted: str, taken: set[str]) -> str:
    candidates = (wanted, *(f"{wanted}{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in candidates if name not in taken)
