"""What the old system gets: a switch's notices at login, and under a BIOS the handover."""

import shlex
from typing import get_args

import assets
from steps.boot import custom_menu
from zinstall.model.journal import Journal
from zinstall.model.paths import (
    OLD_MENU,
    OLD_SWITCHING,
    OLD_UNIT,
    OLD_UNIT_LINK,
    ONLY_IN_OLD_SYSTEM,
    STATE_FOLDER,
)
from zinstall.model.switch import LastSwitch, SwitchStage
from zinstall.planner.boot import boot_modes
from zinstall.planner.text.switch import NOTICES
from zinstall.system.host import Host
from zinstall.system.tree import Tree

_SCRIPT, _RECORD = f"{STATE_FOLDER}/old-system.sh", f"{STATE_FOLDER}/last-switch"
_NOTICES = ("/run/motd.d/zinstall", "/run/issue.d/zinstall.issue")
_IN_GRUB, _SWITCHING = (p.replace("/boot/grub", "$prefix") for p in (OLD_MENU, OLD_SWITCHING))
_INCLUDE = f"if [ -f {_IN_GRUB} ]; then source {_IN_GRUB}; fi # zinstall\n"
_GRUB_MODULES = ("part_gpt", "fat", "regexp", "chain", "loadenv")


def handover_obstacle(tree: Tree) -> str | None:
    if cause := custom_menu.obstacle(tree):
        return cause
    lacking = [n for n in _GRUB_MODULES if not tree.exists(f"/boot/grub/i386-pc/{n}.mod")]
    return f"/boot/grub/i386-pc lacks {lacking[0]}.mod" if lacking else None


def install_notices(host: Host, journal: Journal) -> None:
    """They have no effect until a switch begins."""
    tree, layout = Tree(host.root), journal.layout
    notices = (f"    {stage}) notice={shlex.quote(text)} ;;" for stage, text in NOTICES.items())
    script = assets.render(
        "zinstall-old-system.sh",
        record=_RECORD,
        switching=OLD_SWITCHING,
        partitions=shlex.join(disk.partition("efi").path for disk in layout.disks),
        stage=boot_modes.SWITCH_STAGE,
        trial=boot_modes.TRIAL_FLAG,
        handover=boot_modes.handover_flag(journal.boot_guid),
        notices="\n".join(notices),
    )
    tree.write(_SCRIPT, script)
    tree.write(OLD_UNIT, assets.render("zinstall-old-system.service", script=_SCRIPT))
    tree.link(OLD_UNIT_LINK, OLD_UNIT)


def install_handover_menu(host: Host, journal: Journal) -> None:
    """It has no effect until a switch or a commit sets its flag."""
    tree, flag = Tree(host.root), boot_modes.handover_flag(journal.boot_guid)
    names = {"flag": flag, "label": journal.layout.firmware_label, "switching": _SWITCHING}
    layout, template = journal.layout, "zinstall-handover.cfg"
    if layout.starts_from_old_grub:
        volume, template = layout.disks[0].efi_volume_id, "zinstall-handover-shared.cfg"
        names |= {"efi_uuid": f"{volume[:4]}-{volume[4:]}", "image": layout.bios_image}
    tree.write(OLD_MENU, assets.render(template, **names))
    custom_menu.add_line(tree, _INCLUDE)


def restore_old_system(host: Host) -> None:
    tree = Tree(host.root)
    if not tree.exists(_SCRIPT) and not tree.exists(OLD_MENU):
        return
    custom_menu.remove_line(tree, _INCLUDE)
    forget_last_switch(host)
    for path in (*ONLY_IN_OLD_SYSTEM, _SCRIPT):
        tree.remove(path)


def note_beginning(host: Host) -> None:
    """The old GRUB hands over once only if the old system has not run since."""
    note_stage(host, "begun")
    if host.path(OLD_MENU).exists():
        Tree(host.root).write(OLD_SWITCHING, "A switch to ZFS is under way.\n")


def note_stage(host: Host, stage: SwitchStage) -> None:
    Tree(host.root).write(_RECORD, f"{stage}\n")


def note_cancellation(host: Host) -> None:
    """At login from now on, since nobody may have been watching."""
    note_stage(host, "cancelled")
    Tree(host.root).write(_NOTICES[0], f"\n{NOTICES['cancelled']}\n\n")


def forget_last_switch(host: Host) -> None:
    for path in (_RECORD, *_NOTICES):
        host.path(path).unlink(missing_ok=True)


def last_switch(host: Host) -> LastSwitch | None:
    stage, _, cause = host.read(_RECORD).partition("\n")
    known = next((each for each in get_args(SwitchStage) if each == stage), None)
    return known and LastSwitch(stage=known, cause=cause.strip())
