"""What the new system needs for a rehearsal, a trial boot, and the reminder to commit."""

import os
import re

import assets
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.planner.boot import boot_modes
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.system.tree import Tree


def _filesystem_on(machine: Machine, *places: str) -> str:
    """The UUID of the first of these that is mounted."""
    mounts = filter(None, map(machine.mount_at, places))
    uuids = (device.uuid or "" for mount in mounts for _, device in machine.devices_of(mount))
    return next((uuid for uuid in uuids if re.fullmatch(r"[0-9A-Fa-f-]+", uuid)), "none")


def install_boot_modes(tree: Tree, layout: Layout, old: Machine) -> None:
    values = {
        "old_efi": _filesystem_on(old, *EFI_MOUNTS),
        "old_boot": _filesystem_on(old, "/boot", "/"),
        "efi_name": layout.efi_name,
        "efi_pattern": layout.efi_pattern,
        "trial_platform": "pc" if layout.starts_from_old_grub else "efi",
        "product": boot_modes.REHEARSAL_PRODUCT,
        "flag": boot_modes.TRIAL_FLAG,
        "held": os.path.basename(boot_modes.HELD),
        "seconds": str(boot_modes.TRIAL_SECONDS),
    }
    tree.write("/etc/grub.d/09_zinstall", assets.render("zinstall-grub-modes.sh", **values), 0o755)
    tree.write("/etc/default/grub.d/zz-zinstall-modes.cfg", boot_modes.GRUB_ARGUMENTS)
    for unit in ("zinstall-rehearsal.service", "zinstall-trial.service"):
        tree.write(f"/etc/systemd/system/{unit}", assets.render(unit, **values))
    for path in boot_modes.UNCOMMITTED:
        tree.write(path, boot_modes.NOTICE_TEXT)
