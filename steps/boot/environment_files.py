"""The scripts, units and hooks that each boot environment has."""

from os.path import basename

import assets
from steps.common.install_self import INSTALLED_AS
from zinstall.model.data_places import ALL_DATA_PLACES, SYSTEM_FOLDERS
from zinstall.model.environments import Start
from zinstall.model.layout import Layout
from zinstall.model.sizes import GIB
from zinstall.planner.boot import guards
from zinstall.planner.environments import places
from zinstall.planner.environments.places import SCRIPT
from zinstall.planner.upkeep import SANOID

_UNITS = "/etc/systemd/system"
_PANIC_SECONDS = 15
_LIMITS = {
    "kept_count": 10,
    "ample_room": 10 * GIB,
    "most_packages": 100,
    "boot_seconds": 600,
    "grace_seconds": 60,
    "panic_seconds": _PANIC_SECONDS,
}
# Each way in which a boot can fail then ends in a restart.
_WATCHING = (
    f"panic={_PANIC_SECONDS} rd.shell=0 rd.emergency=reboot systemd.crash_reboot=1 "
    "systemd.wants=zinstall-watch.service"
)
_BEFORE_APT = f"""\
// Written by zinstall.
DPkg::Pre-Install-Pkgs {{ "{SCRIPT} before-apt || true"; }};
DPkg::Tools::Options::{SCRIPT}::Version "2";
"""


def clone_script() -> str:
    """For the initramfs."""
    return assets.render("zinstall-clone-root.sh", cloning=assets.render("zinstall-cloning.sh"))


def environment_files(layout: Layout) -> dict[str, str]:
    """By their paths, each after those that it needs."""
    roots, boots = places.parents(layout.environment)
    names = ("boot", "states", "confirm", "watch", "fallback")
    units = (f"zinstall-{name}.service" for name in names)
    return {
        SCRIPT: _script(layout.os_name, roots, boots),
        **{f"{_UNITS}/{unit}": assets.render(unit, script=SCRIPT) for unit in units},
        f"{_UNITS}/local-fs.target.d/zinstall.conf": "[Unit]\nWants=zinstall-boot.service\n",
        f"{_UNITS}/multi-user.target.d/zinstall-states.conf": (
            "[Unit]\nWants=zinstall-states.service zinstall-confirm.service\n"
        ),
        "/etc/grub.d/42_zinstall": assets.render(
            "zinstall-grub-states.sh",
            guard=guards.KERNEL_GUARD,
            entry=places.ENTRY,
            entry_name=basename(places.ENTRY),
            menu_name=basename(places.MENU),
            start_name=basename(places.START),
            roots=roots,
            boots=boots.partition("/")[2],
            flag=places.BOOT_COUNT,
            watching=_WATCHING,
            efi_pattern=layout.efi_pattern,
        ),
        "/etc/apt/apt.conf.d/90zinstall-states": _BEFORE_APT,
        # For a kernel that dpkg installs without apt.
        "/etc/kernel/preinst.d/zinstall": _hook(
            f"timeout -k 5 300 {SCRIPT} make-room </dev/null >&2"
        ),
        "/etc/update-motd.d/96-zinstall-states": _hook(f"timeout 30 {SCRIPT} notice 2>&1"),
    }


def _hook(line: str) -> str:
    return f"#!/bin/sh\n# Written by zinstall.\n{line} || true\n"


def _script(system: str, roots: str, boots: str) -> str:
    values = {
        **{name: str(limit) for name, limit in _LIMITS.items()},
        "system": system,
        "roots": roots,
        "boots": boots,
        "start": places.START,
        "menu": places.MENU,
        "entry": places.ENTRY,
        "news": places.NEWS,
        "outgrown": places.OUTGROWN,
        "before_apt": places.BEFORE_APT,
        "lock": places.LOCK,
        "flag": places.BOOT_COUNT,
        "program": INSTALLED_AS,
        "kept_program": places.KEPT_PROGRAM,
        "sanoid": SANOID,
        "updater": guards.LOADER_UPDATER,
        "spares": basename(guards.SPARES),
        "fields": " ".join(Start.model_fields),
        "data_places": " ".join(place[1:] for place in ALL_DATA_PLACES),
        "system_folders": " | ".join(SYSTEM_FOLDERS),
    }
    parts = {
        "cloning": "zinstall-cloning.sh",
        "start_file": "zinstall-states-start.sh",
        "offering": "zinstall-states-menu.sh",
        "pruning": "zinstall-states-pruning.sh",
        "judging": "zinstall-states-fallback.sh",
    }
    texts = {field: assets.render(name, **values) for field, name in parts.items()}
    return assets.render("zinstall-states.sh", **values, **texts)
