"""How hard a copy may work the machine."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from zinstall.model.paths import nearest
from zinstall.model.transfer import WORKERS
from zinstall.system.host import Host
from zinstall.system.mount_tree import MountTree, layers_under

MOST_CORES = 4
LOOK_SECONDS = 0.25
_SPARE_CORES = 0.3


class Crew(NamedTuple):
    cores: int
    """How many workers are to compute at any one time."""
    most: int
    """How many there may be while the others wait for a disk."""


class Pace:
    """Takes on workers while they wait for a disk and processors are idle, and lets them go."""

    def __init__(self, crew: Crew) -> None:
        self._crew, self._count = crew, crew.cores
        self._processes: list[psutil.Process] = []
        self._last: tuple[float, float, float] | None = None

    def watch(self, pid: int) -> None:
        self._processes.append(psutil.Process(pid))

    def workers(self, is_short_handed: bool) -> int:
        cores, most = self._crew
        last = self._last
        if cores == most or (last and time.monotonic() - last[0] < LOOK_SECONDS):
            return self._count
        self._last = self._look()
        if last:
            passed, idle, used = (now - then for now, then in zip(self._last, last, strict=True))
            if idle / passed < _SPARE_CORES or used / passed > cores + _SPARE_CORES:
                self._count = max(cores, self._count - 1)
            elif is_short_handed and used / passed < cores - _SPARE_CORES:
                self._count = min(most, 2 * self._count)
        return self._count

    def _look(self) -> tuple[float, float, float]:
        """The time, the processors' idle seconds, and the workers' busy ones."""
        machine = psutil.cpu_times()
        used = sum(sum(process.cpu_times()[:2]) for process in self._processes)
        return time.monotonic(), machine.idle + machine.iowait, used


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
    thread = psutil.Process(threading.get_native_id())
    before = thread.ionice()
    thread.ionice(psutil.IOPRIO_CLASS_IDLE)
    try:
        yield
    finally:
        has_level = before.ioclass in (psutil.IOPRIO_CLASS_RT, psutil.IOPRIO_CLASS_BE)
        thread.ionice(before.ioclass, before.value if has_level else None)
