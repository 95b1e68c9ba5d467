"""Notices when a worker stands still, and says at which path."""

import contextlib
import mmap
import os
import struct
import threading
import time
from collections.abc import Callable, Iterator

from zinstall.model.errors import Failure
from zinstall.model.transfer import Volume
from zinstall.system.threads import Stop

Warn = Callable[[str], None]
NOTICE_SECONDS = 30.0
RESTART_SECONDS = 300.0
MOST_STALLS = 3
"""A worker that cannot be restarted is given as long as all the tries of one that can."""
_PATH_BYTES = 4096
_time = struct.Struct("d")
_head = struct.Struct("dQ")


def stall_text(path: str, seconds: float) -> str:
    return (
        f"No progress for {seconds:.0f} s at {path}. "
        "Its disk or server may be failing, or busy with other work."
    )


def standstill(path: str) -> Failure:
    return Failure(f"The copy stands still at {path}. Check its disk or server, or leave it out.")


class Pulse(Stop):
    """One worker's stop. Each look at it is a sign of life, in memory that forks share."""

    def __init__(self, stop: Stop) -> None:
        self._stop, self._memory = stop, mmap.mmap(-1, _head.size + _PATH_BYTES)

    def set(self) -> None:
        self._stop.set()

    def check(self) -> None:
        self._stop.check()
        _time.pack_into(self._memory, 0, time.monotonic())

    def at(self, relative: bytes) -> None:
        self._stop.check()
        sign = _head.pack(time.monotonic(), len(relative)) + relative[:_PATH_BYTES]
        self._memory[: len(sign)] = sign

    def rest(self) -> None:
        _time.pack_into(self._memory, 0, 0)

    def last_sign(self) -> tuple[float, bytes]:
        """The time is 0 while it rests."""
        then, length = _head.unpack_from(self._memory)
        return then, self._memory[_head.size : _head.size + length]


@contextlib.contextmanager
def watched(volume: Volume, count: int, stop: Stop, warn: Warn) -> Iterator[list[Pulse]]:
    pulses, ended = [Pulse(stop) for _ in range(count)], threading.Event()

    def watch() -> None:
        told = set()
        while not ended.wait(NOTICE_SECONDS / 10):
            for then, relative in (pulse.last_sign() for pulse in pulses):
                if then and then not in told and time.monotonic() - then > NOTICE_SECONDS:
                    told.add(then)
                    warn(stall_text(volume.shown(os.fsdecode(relative)), time.monotonic() - then))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield pulses
    finally:
        ended.set()
