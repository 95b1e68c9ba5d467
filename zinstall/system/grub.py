"""A system's own GRUB."""

import re

from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

_DROP_INS = "/etc/default/grub.d"
DROP_IN = f"{_DROP_INS}/zz-zinstall.cfg"
_SIGNED = "/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed"


def owners_settings(tree: Tree) -> list[str]:
    """The files that grub-mkconfig reads, other than zinstall's."""
    names = (n for n in tree.names(_DROP_INS) if n.endswith(".cfg") and not n.startswith("."))
    paths = ("/etc/default/grub", *(f"{_DROP_INS}/{n}" for n in names if "zz-zinstall" not in n))
    return [path for path in paths if tree.path(path).is_file()]


async def install_options(system: Installation) -> tuple[str, ...]:
    """Debian's and Ubuntu's differ, and neither takes one that it does not know."""
    manual = await system.host.query("grub-install", "--help", root=system.root)
    return tuple(re.findall(r"(?m)^ {2,6}(?:-\S, )?(--[a-z-]+)", manual))


def signed_folder(tree: Tree) -> str | None:
    """It is compiled in, and no tool prints it."""
    image = tree.path(_SIGNED).read_bytes() if tree.exists(_SIGNED) else b""
    prefix = re.search(rb"/EFI/([A-Za-z0-9][\w-]*)\0", image)
    return prefix[1].decode() if prefix else None
