"""How many workers the disks keep busy just now."""

import time

import psutil

from zinstall.system.load import Crew

LOOK_SECONDS = 0.25
_SPARE_CORES = 0.3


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
