"""What a prepared copy needs for its first boot, and to stay out of use until then."""

import assets
from steps.boot.guards import write_files
from zinstall.model.layout import Layout
from zinstall.planner.boot import boot_modes
from zinstall.system.tree import Tree

_DRACUT_MODULE = "/usr/lib/dracut/modules.d/95zinstall-patience"


def install_arrival(tree: Tree, layout: Layout) -> None:
    """Before the initramfs is built."""
    patience, unit = assets.render("zinstall-patience.sh"), "zinstall-arrive.service"
    files = {
        boot_modes.HELD: boot_modes.HELD_TEXT,
        f"/etc/systemd/system/{unit}": assets.render(unit, seconds=str(boot_modes.TRIAL_SECONDS)),
        "/etc/update-motd.d/94-zinstall-switch": assets.render(
            "zinstall-first-login.sh", before=boot_modes.FAILED_BEFORE, held=boot_modes.HELD
        ),
    }
    if layout.initramfs == "dracut":
        files |= {
            f"{_DRACUT_MODULE}/patience.sh": patience,
            f"{_DRACUT_MODULE}/module-setup.sh": assets.render("zinstall-patience-dracut.sh"),
            "/etc/dracut.conf.d/zz-zinstall-patience.conf": (
                '# Written by zinstall.\nadd_dracutmodules+=" zinstall-patience "\n'
            ),
        }
    else:
        files["/etc/initramfs-tools/scripts/init-premount/zinstall-patience"] = patience
    write_files(tree, files)
