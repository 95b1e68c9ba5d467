import asyncio
import contextlib
import mmap
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
GRACE_SECONDS = 3


class Stopped(Exception):
    """Raised inside blocking work whose caller has been cancelled."""


class Stop:
    """Processes that are forked see it too, when they `check`."""

    def __init__(self) -> None:
        self._shared = mmap.mmap(-1, 1)

    def set(self) -> None:
        self._shared[0] = 1

    def check(self) -> None:
        if self._shared[0]:
            raise Stopped


async def in_thread(work: Callable[[Stop], T]) -> T:
    """Run blocking work that can be asked to stop, and abandoned if a dead disk holds it."""
    loop = asyncio.get_running_loop()
    finished: asyncio.Future[T] = loop.create_future()
    stop = Stop()

    def run() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            try:
                result = work(stop)
            except BaseException as error:
                loop.call_soon_threadsafe(finished.set_exception, error)
            else:
                loop.call_soon_threadsafe(finished.set_result, result)

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.shield(finished)
    except asyncio.CancelledError:
        stop.set()
        finished.add_done_callback(lambda future: future.exception())
        await asyncio.wait([finished], timeout=GRACE_SECONDS)
        raise
