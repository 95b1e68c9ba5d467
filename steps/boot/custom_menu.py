"""Lines of zinstall's in the old system's custom.cfg, which `update-grub` leaves alone."""

from zinstall.system.tree import Tree

_CUSTOM_MENU = "/boot/grub/custom.cfg"


def obstacle(tree: Tree) -> str | None:
    if "custom.cfg" in tree.read("/boot/grub/grub.cfg"):
        return None
    return "its /boot/grub/grub.cfg does not read custom.cfg, as /etc/grub.d/41_custom has it do"


def add_line(tree: Tree, line: str) -> None:
    if line not in (custom := tree.read(_CUSTOM_MENU)):
        tree.write(_CUSTOM_MENU, line + custom)


def remove_line(tree: Tree, line: str) -> None:
    if (custom := tree.read(_CUSTOM_MENU)) == line:
        tree.remove(_CUSTOM_MENU)
    elif line in custom:
        tree.write(_CUSTOM_MENU, custom.replace(line, ""))
