"""The hooks that keep a system booting through its upgrades, and that tell of trouble."""

from collections.abc import Mapping

import assets
from steps.boot.environment_files import environment_files
from steps.boot.timers import timer_files
from zinstall.model.layout import Layout
from zinstall.model.paths import ALARM_NOTICE
from zinstall.planner import commands
from zinstall.planner.boot import guards
from zinstall.planner.boot.guards import KERNEL_GUARD, LOADER_UPDATER
from zinstall.planner.environments.places import BOOT_COUNT
from zinstall.system.apt import installed_packages
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

_LIBRARY = "/usr/local/share/zinstall/grub"
_KERNEL_HOOKS = {
    "/etc/kernel/postinst.d/zz-zinstall": "settle",
    "/etc/kernel/postrm.d/zz-zinstall": "settle",
    "/etc/kernel/header_postinst.d/zz-zinstall": "refresh",
    "/etc/initramfs/post-update.d/zz-zinstall": "settle",
}
_UNITS, _UNIT = "/etc/systemd/system", "zinstall-kernels.service"
_AT_LOGIN = (
    "#!/bin/sh\n# Written by zinstall. A look at a suspended pool would never return.\n"
    "grep -qs SUSPENDED /proc/spl/kstat/zfs/*/state || timeout 30 {} || true\n"
)


def guard_files(layout: Layout) -> dict[str, str]:
    """By their paths. No hook can fail, since that would fail every installation."""
    kernel_guard = assets.render(
        "zinstall-kernels.sh",
        spares=guards.SPARES,
        restored=guards.RESTORED,
        needed=" ".join(guards.needed_in_image(layout)),
    )
    # Debian's packages update only one kind of loader, and only the mounted EFI partition.
    updater = assets.render(
        "zinstall-update-loaders.sh",
        pool=layout.boot_pool.name,
        loaders=" ".join(sorted(layout.loaders, reverse=True)),
        efi_name=layout.efi_name,
        removable=" ".join(commands.removable_options(layout.removable_by_default)),
        stamp=guards.LOADER_STAMP,
        flag=BOOT_COUNT,
        image=layout.bios_image,
    )
    return {
        KERNEL_GUARD: kernel_guard,
        LOADER_UPDATER: updater,
        f"{_LIBRARY}/grub-mkconfig_lib": assets.render("zinstall-grub-library.sh"),
        "/etc/default/grub.d/zz-zinstall-kernel.cfg": assets.render(
            "zinstall-grub-kernel.sh", guard=KERNEL_GUARD, library=_LIBRARY
        ),
        **{
            path: f"#!/bin/sh\n# Written by zinstall.\n{KERNEL_GUARD} {action} || true\n"
            for path, action in _KERNEL_HOOKS.items()
        },
        "/etc/update-motd.d/95-zinstall": _AT_LOGIN.format(f"{KERNEL_GUARD} report"),
        f"{_UNITS}/{_UNIT}": assets.render(_UNIT, guard=KERNEL_GUARD),
        f"{_UNITS}/multi-user.target.d/zinstall.conf": f"[Unit]\nWants={_UNIT}\n",
        "/etc/apt/apt.conf.d/90zinstall": (
            f'// Written by zinstall.\nDPkg::Post-Invoke {{ "{KERNEL_GUARD} refresh || true"; }};\n'
        ),
        **timer_files(),
        "/etc/update-motd.d/97-zinstall-alarms": _AT_LOGIN.format(
            f"cat {ALARM_NOTICE} 2>/dev/null"
        ),
        guards.LOADER_HOOK: f"post-invoke={LOADER_UPDATER} || true\n",
        **(environment_files(layout) if layout.has_environments else {}),
    }


def write_files(tree: Tree, files: Mapping[str, str]) -> None:
    for path, text in files.items():
        tree.write(path, text, 0o755 if text.startswith("#!") else 0o644)


async def loader_versions(system: Installation) -> str:
    """As the updater's script writes them."""
    packages = await installed_packages(system.host, guards.LOADER_PATTERNS, system.root)
    return "".join(f"{name} {version}\n" for name, version in packages.items())


async def is_ahead(system: Installation, stamp: str, installed: str) -> bool:
    """Whether a disk has newer loaders than the system, as it does after a rollback."""
    versions = dict(line.partition(" ")[::2] for line in installed.splitlines())
    for name, _, version in (line.partition(" ") for line in stamp.splitlines()):
        newer = ("dpkg", "--compare-versions", version, "gt", versions.get(name, version))
        if (await system.host.attempt(*newer, root=system.root)).ok:
            return True
    return False
