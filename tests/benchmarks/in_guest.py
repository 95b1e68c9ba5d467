"""Timing a script in a lab guest."""

import contextlib
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.benchmarks.figures import show
from tests.lab.bench import Bench

_TICKS_PER_SECOND = 100


@contextlib.contextmanager
def scratch_bench(flavour, **options):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as name,
        Bench(Path(name), flavour, **options) as bench,
    ):
        yield bench


class Stopwatch:
    """By the host's clock, with the time that the guest's processors were busy, ZFS included."""

    def __init__(self):
        self.passed, self._busy = defaultdict(list), defaultdict(list)

    def time(self, guest, label, script):
        guest.run("sync; echo 3 >/proc/sys/vm/drop_caches")
        busy, started = _busy_seconds(guest), time.monotonic()
        guest.run(script)
        self.passed[label].append(time.monotonic() - started)
        self._busy[label].append(_busy_seconds(guest) - busy)

    def show(self):
        medians = show(self.passed)
        show(self._busy, "s of CPU")
        return medians


def _busy_seconds(guest):
    user, nice, system, _, _, *interrupts = map(
        int, guest.output("head -1 /proc/stat").split()[1:8]
    )
    return (user + nice + system + sum(interrupts)) / _TICKS_PER_SECOND
