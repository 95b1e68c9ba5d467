import re

from zinstall.model.machine import Kernel
from zinstall.system.tree import Tree


def installed_kernels(tree: Tree) -> tuple[Kernel, ...]:
    """Oldest first, in the order that GRUB gives them."""
    versions = [n.removeprefix("vmlinuz-") for n in tree.names("/boot") if n.startswith("vmlinuz-")]
    return tuple(
        Kernel(
            version=version,
            has_zfs=bool(
                re.search(
                    r"(?m)/zfs\.ko(\.\w+)?:", tree.read(f"/lib/modules/{version}/modules.dep")
                )
            ),
            has_headers=tree.exists(f"/lib/modules/{version}/build"),
        )
        for version in sorted(versions, key=_version_key)
        if tree.exists(f"/lib/modules/{version}")
    )


def _version_key(version: str) -> list[tuple[int, str]]:
    return [
        (int(part), "") if part.isdigit() else (-1, part)
        for part in re.findall(r"\d+|\D+", version)
    ]
