"""What a system's initramfs may carry that must not end up in the clear."""

import contextlib
import re

from zinstall.model.tables import crypttab_entries
from zinstall.system.tree import Tree

_OWNERS_HOOKS = ("/etc/initramfs-tools/hooks", "/etc/dracut.conf.d")


def probe_boot_images(tree: Tree) -> tuple[str, ...]:
    names = tree.names("/boot")
    return tuple(f"/boot/{n}" for n in names if n.startswith(("initrd.img-", "initramfs-")))


def probe_hooked_keys(tree: Tree) -> tuple[str, ...]:
    texts = []
    for folder in _OWNERS_HOOKS:
        for name in tree.names(folder):
            with contextlib.suppress(OSError):
                texts.append(re.sub(r"(?m)^\s*#.*", "", tree.read(f"{folder}/{name}")))
    keys = (entry.key_path for entry in crypttab_entries(tree.read("/etc/crypttab")))
    return tuple(sorted({key for key in keys if key and any(key in text for text in texts)}))
