"""What the guided tasks share: each is a handful of pages that lead to one another."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from pydantic import SecretStr
from textual.app import App
from textual.content import Content

from screens.kit.choices import ChoicesPage, Way
from screens.kit.secret import SecretPage
from screens.kit.text import BAD, CAUTION, lines, text
from screens.kit.wait import WaitPage
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, SourceLocked, explain

T = TypeVar("T")


class Guide:
    def __init__(self, app: App[Any], session: Session) -> None:
        self.app, self.session = app, session

    def offer(self, title: str, words: Content, ways: Mapping[str, Way], back: Way) -> None:
        self.app.switch_screen(ChoicesPage(self.session, title, words, ways, back))

    def trouble(self, message: str, back: Way) -> None:
        self.offer("That did not work", text(("Stop: ", BAD), message), {"Back": back}, back)

    def ask_secret(
        self, reason: str, take: Callable[[SecretStr], None], then: Way, back: Way
    ) -> None:
        words = lines(text((reason, CAUTION)), "", "The passphrase is kept in memory only.")
        self.app.push_screen(SecretPage(self.session, words, take, then, back))

    def interrupt(self) -> bool:
        """Whether the work ends by itself now, and so need not be cancelled."""
        return False

    def locked(self, reason: str, again: Way, back: Way) -> None:
        self.trouble(reason, back)

    def wait(
        self,
        title: str,
        work: Callable[[WaitPage], Awaitable[T]],
        then: Callable[[T], object],
        back: Way,
        changes_things: bool = False,
    ) -> None:
        is_stopped = False

        def stop(task: asyncio.Task[None]) -> None:
            nonlocal is_stopped
            if not is_stopped and not self.interrupt():
                is_stopped = task.cancel()

        async def attend(page: WaitPage) -> None:
            try:
                result = await work(page)
            except asyncio.CancelledError:
                if not is_stopped:
                    raise
                back()
            except SourceLocked as error:
                again = partial(self.wait, title, work, then, back, changes_things)
                self.locked(str(error), again, back)
            except EXPLAINABLE as error:
                self.trouble(explain(error), back)
            else:
                then(result)

        page = WaitPage(self.session, title, attend, stop)
        page.unfinished = "This step" if changes_things else ""
        self.app.switch_screen(page)
