import re
from collections.abc import Iterable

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


def room_for_a_kernel(tree: Tree) -> int:
    """In /boot. Its initramfs may be larger than the others."""
    paths = {name: tree.path(f"/boot/{name}") for name in tree.names("/boot")}
    kernel, image = (
        max(
            (p.stat().st_size for n, p in paths.items() if n.startswith(kind) and p.exists()),
            default=0,
        )
        for kind in ("vmlinuz-", "initrd.img-")
    )
    return kernel + image * 5 // 4


def newest_of(versions: Iterable[str]) -> str:
    return max(versions, key=_version_key)


def _version_key(version: str) -> list[tuple[int, str]]:
    return [
        (int(part), "") if part.isdigit() else (-1, part)
        for part in re.findall(r"\d+|\D+", version)
    ]
