"""Bringing a converted system's guards, and its own copy of zinstall, up to this release."""

from collections.abc import Collection

import zinstall
from steps.boot.renewal import renew
from steps.boot.running import running_layout
from steps.common.install_self import INSTALLED_AS, has_copy, install_zinstall, newer_release
from steps.common.system_record import keep_record
from zinstall.control.runs import RunControl
from zinstall.engine import launch
from zinstall.model.errors import Refused
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.paths import GRUB_FOLDER
from zinstall.model.system_record import SystemRecord
from zinstall.model.text import Say
from zinstall.planner.text.wording import RUN_WORDS
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree


async def guard_system(control: RunControl, say: Say) -> None:
    system, machine = await renewable_system(control)
    last = await control.status()
    with launch.sole_control(control.state):
        await renew(control.host, system, running_layout(machine, system), say)
        keep_record(control.host, last.journal if last else None)
        renew_own_copy(control.host, say)


async def renewable_system(control: RunControl) -> tuple[SystemRecord, Machine]:
    system, machine = await control.running_system()
    last = await control.status()
    require_boot_mounts(system.layout, {m.target for m in machine.mounts if m.filesystem == "zfs"})
    if last and last.journal.workflow != "convert" and last.resumable:
        noun = RUN_WORDS[last.journal.workflow].noun
        raise Refused(f"The {noun} is unfinished. Run `zinstall resume` or `zinstall abort` first.")
    await refuse_downgrade(control.host)
    return system, machine


def require_boot_mounts(layout: Layout, on_zfs: Collection[str]) -> None:
    if all(place in on_zfs for place in ("/boot", *[GRUB_FOLDER] * layout.has_environments)):
        return
    mounting = f"`zfs mount {layout.environment.boot}` and " * layout.has_environments
    importing = f"`zpool import -N {layout.boot_pool.name}`"
    raise Refused(
        f"/boot is not mounted, or not all of it. Run {importing}, then {mounting}`zfs mount -a`."
    )


def renew_own_copy(host: Host, say: Say) -> None:
    tree = Tree(host.root)
    if install_zinstall(tree, was_copied=not has_copy(tree)):
        say(f"This system has zinstall {zinstall.__version__}.")
    else:
        say(f"{INSTALLED_AS} stays as it is. Only the zipapp and the .deb can replace it.")


async def refuse_downgrade(host: Host, verb: str = "guard") -> None:
    if installed := await newer_release(Installation(host)):
        raise Refused(f"This system has a newer {installed}. Run `{INSTALLED_AS} {verb}`.")
