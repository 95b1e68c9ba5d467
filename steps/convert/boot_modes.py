"""What the new system needs for a rehearsal, a trial boot, and the reminder to commit."""

import os
import re

import assets
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.planner.boot import boot_modes
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.planner.storage.disks import stack_under
from zinstall.system.tree import Tree


def _old_efi_volume(machine: Machine) -> str:
    devices = (device for place in EFI_MOUNTS for device in stack_under(machine, place))
    volumes = (device.uuid or "" for device in devices if device.filesystem == "vfat")
    return next((name for name in volumes if re.fullmatch(r"\w{4}-\w{4}", name)), "none")


def install_boot_modes(tree: Tree, layout: Layout, old: Machine) -> None:
    values = {
        "old_efi": _old_efi_volume(old),
        "efi_name": layout.efi_name,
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
