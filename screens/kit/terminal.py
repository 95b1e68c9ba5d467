"""The terminal itself: handing it to a shell, and taking whatever a serial line sends."""

import asyncio
import codecs
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from textual.app import App, SuspendNotSupported
from textual.drivers import linux_driver

from zinstall.model.errors import Refused


async def in_the_terminal(
    app: App[Any],
    greeting: str,
    work: Callable[[], Awaitable[int]],
    way_back: str = "Type exit to go back.",
) -> None:
    try:
        with app.suspend():
            print(f"{greeting} {way_back}", flush=True)
            (outcome,) = await asyncio.gather(work(), return_exceptions=True)
    except SuspendNotSupported:
        raise Refused("This terminal cannot be handed over to a shell.") from None
    # Only now: Textual does not take the terminal back if the block ends in an error.
    if isinstance(outcome, BaseException):
        raise outcome


def tolerate_line_noise() -> None:
    """One byte that is not UTF-8 would end Textual's input thread, and the application."""

    def forgiving(encoding: str) -> Callable[[], codecs.IncrementalDecoder]:
        return partial(codecs.getincrementaldecoder(encoding), errors="ignore")

    vars(linux_driver)["getincrementaldecoder"] = forgiving
