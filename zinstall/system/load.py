"""How hard a copy may work the machine."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zinstall.model.paths import nearest
from zinstall.model.transfer import WORKERS
from zinstall.system.host import Host
from zinstall.system.mount_tree import MountTree, layers_under

MOST_CORES = 4


class Crew(NamedTuple):
    cores: int
    """How many workers are to compute at any one time."""
    most: int
    """How many there may be while the others wait for a disk."""


def suitable_crew(host: Host, folders: list[str], chosen: int | None = None) -> Crew:
    """Several readers make a spinning disk seek between them, which is slower than one."""
    if chosen:
        return Crew(chosen, chosen)
    mounts = {mount.target: mount for mount in MountTree(host).visible}
    for mount in filter(None, (mounts.get(nearest(folder, mounts)) for folder in folders)):
        if any(map(_spins, layers_under(host, mount))):
            return Crew(1, 1)
    return Crew(min(MOST_CORES, len(os.sched_getaffinity(0))), WORKERS[-1])


def _spins(device: Path) -> bool:
    try:
        # Virtual disks say that they rotate, whatever they are stored on.
        return device.name.startswith("sd") and (device / "queue/rotational").read_text() == "1\n"
    except OSError:
        return False


@contextlib.contextmanager
def low_io_priority() -> Iterator[None]:
    """For this thread, and the threads and programs that it starts meanwhile."""
    import psutil

    thread = psutil.Process(threading.get_native_id())
    before = thread.ionice()
    thread.ionice(psutil.IOPRIO_CLASS_IDLE)
    try:
        yield
    finally:
        has_level = before.ioclass in (psutil.IOPRIO_CLASS_RT, psutil.IOPRIO_CLASS_BE)
        thread.ionice(before.ioclass, before.value if has_level else None)
