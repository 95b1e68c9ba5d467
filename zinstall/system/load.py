"""How hard a copy may work the machine."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from zinstall.model.paths import nearest
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts

MOST_WORKERS = 4


def suitable_workers(host: Host, folders: list[str]) -> int:
    """Several readers make a spinning disk seek between them, which is slower than one."""
    mounts = {mount.target: mount for mount in list_mounts(host) if not mount.covered}
    for folder in folders:
        if mount := mounts.get(nearest(folder, mounts)):
            # btrfs has a number that no block device has.
            name = os.path.basename(os.path.realpath(host.path(mount.source)))
            places = (f"/sys/dev/block/{mount.number}", f"/sys/class/block/{name or 'none'}")
            if any(_spins(host.path(place).resolve()) for place in places):
                return 1
    return min(MOST_WORKERS, len(os.sched_getaffinity(0)))


def _spins(device: Path) -> bool:
    if (device / "partition").exists():
        return _spins(device.parent)
    if below := list(device.glob("slaves/*")):
        return any(_spins(each.resolve()) for each in below)
    try:
        # Virtual disks say that they rotate, whatever they are stored on.
        return device.name.startswith("sd") and (device / "queue/rotational").read_text() == "1\n"
    except OSError:
        return False


@contextlib.contextmanager
def low_io_priority() -> Iterator[None]:
    """For this thread, and the threads and programs that it starts meanwhile."""
    thread = psutil.Process(threading.get_native_id())
    before = thread.ionice()
    thread.ionice(psutil.IOPRIO_CLASS_IDLE)
    try:
        yield
    finally:
        has_level = before.ioclass in (psutil.IOPRIO_CLASS_RT, psutil.IOPRIO_CLASS_BE)
        thread.ionice(before.ioclass, before.value if has_level else None)
