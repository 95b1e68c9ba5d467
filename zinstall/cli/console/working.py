"""Long work that this process does itself, without a worker."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import TypeVar

from zinstall.cli.console.output import ProgressLine
from zinstall.model.errors import Failure
from zinstall.model.progress import Report

T = TypeVar("T")


def with_progress(work: Callable[[Report], Coroutine[None, None, T]], if_stopped: str) -> T:
    """A signal cancels the work, so that it clears up."""
    line = ProgressLine()

    async def attend() -> T:
        task = asyncio.create_task(work(line.show))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            raise Failure(f"Stopped. {if_stopped}") from None
        finally:
            line.clear()

    return asyncio.run(attend())
