"""What the new system needs for a rehearsal, a trial boot, and the reminder to commit."""

import os

import assets
from zinstall.planner.boot import boot_modes
from zinstall.system.tree import Tree


def install_boot_modes(tree: Tree) -> None:
    values = {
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
