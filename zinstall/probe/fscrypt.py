"""Folders that their filesystem encrypts by itself. A copy of them is in the clear."""

import contextlib
import errno
import os
from collections import deque
from collections.abc import Callable, Collection, Iterator

from zinstall.model.machine import Mount
from zinstall.system.installation import Installation
from zinstall.system.secrecy import WITH_FSCRYPT, ask_for_policy

QUICK_LOOK = 2000
"""How many folders of a filesystem the probe looks at, nearest first. The scan sees them all."""


def probe_encrypted_folders(system: Installation) -> tuple[str, ...]:
    found = (path for m in system.mounts() for path in encrypted_folders(system, m, QUICK_LOOK))
    return tuple(sorted(set(found)))


def encrypted_folders(
    system: Installation,
    mount: Mount,
    most: float = float("inf"),
    left_out: Collection[str] = (),
    check_stop: Callable[[], None] = lambda: None,
) -> Iterator[str]:
    """The topmost ones, locked or not. A filesystem without the feature costs one question."""
    if mount.filesystem not in WITH_FSCRYPT or mount.covered:
        return
    root, others = str(system.tree.root), {m.target for m in system.mounts()}
    pending, seen = deque([mount.target]), 0
    while pending and seen < most:
        check_stop()
        folder, seen = pending.popleft(), seen + 1
        if folder in left_out:
            continue
        if (answer := ask_for_policy(root + folder)) == 0:
            yield folder
        elif answer == errno.ENODATA and seen + len(pending) < most:
            with contextlib.suppress(OSError), os.scandir(root + folder) as entries:
                names = (e.name for e in entries if e.is_dir(follow_symlinks=False))
                paths = (os.path.join(folder, name) for name in names)
                pending.extend(path for path in paths if path not in others)
