"""The running system's fstab, crypttab and mdadm.conf."""

import os
from collections.abc import Callable
from functools import partial

from steps.common.swap import start_array_at_boot
from zinstall.model.layout import Layout, TargetDisk
from zinstall.planner.boot import tables
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.tree import Tree


async def update_tables(
    host: Host, layout: Layout, unlocking: tuple[TargetDisk, ...] | None = None
) -> None:
    """`unlocking` names the pool's LUKS members, if they are not the layout's disks."""
    tree = Tree(host.root)
    edits: dict[str, Callable[[str, Layout], str]] = {
        "/etc/fstab": tables.with_own_mounts,
        "/etc/crypttab": partial(tables.with_own_volumes, members=unlocking),
        tables.ARRAYS: tables.rewrite_arrays,
    }
    for name, edit in edits.items():
        if (text := edit(tree.read(name), layout)) != tree.read(name):
            tree.make_folder(os.path.dirname(name))
            path = tree.path(name)
            mode = path.stat().st_mode & 0o777 if path.exists() else 0o644
            write_atomically(path, os.fsencode(text), mode)
    start_array_at_boot(tree, layout)
    await host.query("systemctl", "daemon-reload")
