"""Hands over keys one at a time, so that those typed ahead land where they were meant to."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.events import Key, Paste
from textual.widgets import Input

from screens.kit.page import Page

# A key bubbles up, then the message that it causes, and then a menu's choice is made in a worker.
_QUIET_ROUNDS = 3
_PATIENCE_SECONDS = 5


class Keyboard:
    """Textual sends a whole burst to the widget that has the focus as it arrives."""

    def __init__(self, app: App[Any], deliver: Callable[[Key | Paste], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self.typed: asyncio.Queue[Key | Paste] = asyncio.Queue()

    async def serve(self) -> None:
        while True:
            event = await self.typed.get()
            if isinstance(event, Key) or self._accepts(event):
                await self._hand_over(event)
            self.typed.task_done()

    def _accepts(self, paste: Paste) -> bool:
        """Textual would keep the first line, and drop the others without a word."""
        pasted = paste.text.strip("\r\n").splitlines()
        if len(pasted) > 1 and isinstance(page := self._app.screen, Page):
            page.complain(
                f"The pasted text has {len(pasted)} lines, so none of it was taken. "
                "Paste one line at a time."
            )
        paste.text = "".join(pasted)
        return len(pasted) == 1

    async def _hand_over(self, event: Key | Paste) -> None:
        app = self._app
        app.call_later(self._deliver, event)
        await _caught_up(app)
        if isinstance(event, Key) and event.is_printable and isinstance(app.focused, Input):
            await _caught_up(app.focused)
            return
        quiet = 0
        while quiet < _QUIET_ROUNDS and app.screen_stack:
            receiver = app.focused or app.screen
            for node in receiver.ancestors_with_self:
                await _caught_up(node)
            is_same = app.screen_stack and receiver is (app.focused or app.screen)
            quiet = quiet + 1 if is_same else 0


async def _caught_up(node: DOMNode) -> None:
    """Until it has handled the messages that it has now, or is gone."""
    reached = asyncio.get_running_loop().create_future()
    if node.call_later(reached.set_result, None):
        with contextlib.suppress(AssertionError):  # it has no task any more
            await asyncio.wait(
                (reached, node.task), timeout=_PATIENCE_SECONDS, return_when="FIRST_COMPLETED"
            )
