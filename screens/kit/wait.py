import asyncio
from collections.abc import Awaitable, Callable, Iterable

from textual.widget import Widget
from textual.widgets import Static

from screens.kit.log import SearchableLog
from screens.kit.page import Page
from screens.kit.text import STRONG, text
from screens.session import Session
from zinstall.model.event import Event
from zinstall.model.progress import Progress
from zinstall.model.text import printable
from zinstall.planner.text.progress import progress_text
from zinstall.planner.text.wording import log_lines

_LOG_LINES = 2000


class WaitPage(Page):
    """Shown while this process itself does some work, which ends by turning to another page."""

    KEYS = "Up/Down, PgUp/PgDn scroll   / search   Esc stop"

    def __init__(
        self,
        session: Session,
        title: str,
        work: Callable[["WaitPage"], Awaitable[None]],
        stop: Callable[[asyncio.Task[None]], object],
    ) -> None:
        super().__init__(session)
        self._title, self._work, self._stop = title, work, stop
        self._doing: asyncio.Task[None] | None = None
        self._last_line = ""

    def title_words(self) -> str:
        return self._title

    def body(self) -> Iterable[Widget]:
        yield Static(text(("Please wait...", STRONG)), id="progress")
        yield SearchableLog(_LOG_LINES)

    def on_mount(self) -> None:
        self.run_worker(self._do())

    async def _do(self) -> None:
        self._doing = asyncio.current_task()
        await self._work(self)

    def show(self, event: Event) -> None:
        if (event.kind, event.state) == ("node", "running") or event.kind == "note":
            self.query_one("#progress", Static).update(text((event.text, STRONG)))
        self.query_one(SearchableLog).write_lines(log_lines(event))

    def show_progress(self, progress: Progress) -> None:
        self.query_one("#progress", Static).update(text((progress_text(progress), STRONG)))

    def show_line(self, line: str) -> None:
        if line != self._last_line:
            self._last_line = line
            self.query_one(SearchableLog).write_lines([printable(line)])

    def quit(self) -> None:
        self.action_back()

    def action_back(self) -> None:
        if self._doing:
            self.hint("Stopping...")
            self._stop(self._doing)
