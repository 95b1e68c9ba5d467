"""Bringing a converted system's guards, and its own copy of zinstall, up to this release."""

import re

import zinstall
from steps.boot.renewal import Say, renew
from steps.boot.running import running_layout
from steps.common.install_self import INSTALLED_AS, install_zinstall
from steps.common.system_record import keep_record
from zinstall.control.runs import RunControl, require_root
from zinstall.engine import launch
from zinstall.model.errors import Refused
from zinstall.planner.storage.identity import runs_on
from zinstall.probe.machine import probe_machine
from zinstall.system.host import Host
from zinstall.system.tree import Tree


async def guard_system(control: RunControl, say: Say) -> None:
    require_root()
    host, tree = control.host, Tree(control.host.root)
    system, last = await control.existing_system(), await control.status()
    machine = await probe_machine(host, quick=True)
    if not runs_on(machine, system.layout):
        raise Refused(
            "This is not the converted system. Boot that, and run `zinstall guard` there."
        )
    if (boot := machine.mount_at("/boot")) is None or boot.filesystem != "zfs":
        pool = system.layout.boot_pool.name
        raise Refused(f"/boot is not mounted. Run `zpool import {pool}` and `zfs mount -a`.")
    if last and last.journal.workflow == "attach" and last.resumable:
        raise Refused(
            "An attachment is unfinished. Run `zinstall resume` or `zinstall abort` first."
        )
    await _refuse_downgrade(host)
    with launch.sole_control(control.state):
        await renew(host, system, running_layout(machine, system), say)
        keep_record(host, last.journal if last else None)
        is_copy = tree.exists(INSTALLED_AS) and not tree.entry(INSTALLED_AS).is_symlink()
        if install_zinstall(tree, was_copied=not is_copy):
            say(f"This system has zinstall {zinstall.__version__}.")
        else:
            say(f"{INSTALLED_AS} stays as it is. Only the zipapp and the .deb can replace it.")


def _release(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


async def _refuse_downgrade(host: Host) -> None:
    if host.path(INSTALLED_AS).exists():
        installed = (await host.attempt(INSTALLED_AS, "--version")).out.strip()
        if _release(installed) > _release(zinstall.__version__):
            raise Refused(f"This system has a newer {installed}. Run `{INSTALLED_AS} guard`.")
