"""A system's own GRUB."""

from zinstall.system.tree import Tree

_DROP_INS = "/etc/default/grub.d"
DROP_IN = f"{_DROP_INS}/zz-zinstall.cfg"


def owners_settings(tree: Tree) -> list[str]:
    """The files that grub-mkconfig reads, other than zinstall's."""
    names = (n for n in tree.names(_DROP_INS) if n.endswith(".cfg") and not n.startswith("."))
    paths = ("/etc/default/grub", *(f"{_DROP_INS}/{n}" for n in names if "zz-zinstall" not in n))
    return [path for path in paths if tree.path(path).is_file()]
