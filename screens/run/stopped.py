from collections.abc import Iterable, Mapping

from textual.content import Content
from textual.widget import Widget

from screens.kit.log import SearchableLog
from screens.kit.page import Page
from screens.kit.terminal import in_the_terminal
from screens.kit.text import BAD, lines, run_noun, text
from screens.run.abort import AbortPage
from screens.run.ending import EndingPage
from screens.run.switch import postponement_rows
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.event import EXIT_STATUS, Event, Request
from zinstall.model.journal import RunStatus
from zinstall.model.text import printable
from zinstall.planner.text.wording import intact_text


class StoppedPage(EndingPage):
    HEADING = "The run has stopped"

    def __init__(
        self, session: Session, status: RunStatus | None, end: Event, log: list[str]
    ) -> None:
        super().__init__(session, status)
        self._end, self._lines = end, log

    def words(self) -> Content:
        journal = self.status.journal if self.status else None
        where = f' at "{journal.current.title}"' if journal and journal.current else ""
        if journal:
            safe = intact_text(journal.job) if journal.touched_disks else "No disk was touched."
        else:
            safe = "The system is intact."
        return lines(
            text((f"Stopped{where}.", BAD), f" {safe}"),
            *self.services_rows(),
            *postponement_rows(self.status),
            "",
            self._end.text,
        )

    def ways(self) -> Mapping[str, Content | str]:
        resumable = self.status is not None and self.status.resumable
        return {
            **({"retry": "Try again from here"} if resumable else {"home": "Back to the start"}),
            **({"log": "Show the log"} if self._lines else {}),
            "shell": "Open a shell, and come back here",
            **self.services_ways(),
            **({"abort": f"Abort the {run_noun(self.job)}..."} if resumable else {}),
            "quit": "Quit, and resume later" if resumable else "Quit",
        }

    async def choose(self, key: str) -> None:
        if key == "services":
            await self.start_services()
        elif key == "log":
            self.app.push_screen(LogPage(self.session, self._lines))
        elif key == "shell":
            try:
                await in_the_terminal(
                    self.app, "This is a shell on this machine.", self.session.backend.shell
                )
            except EXPLAINABLE as error:
                self.complain(explain(error))
        elif key == "retry" and self.status:
            self.session.navigator.resume_run(self.status, Request())
        elif key == "abort" and self.status:
            self.app.switch_screen(AbortPage(self.session, self.status))
        elif key == "home":
            self.action_back()
        else:
            self.leave(
                printable(self._end.text, keep_lines=True),
                status=EXIT_STATUS[self._end.outcome or "failed"],
            )


class LogPage(Page):
    HEADING = "Log"
    KEYS = "Arrows, PgUp/PgDn scroll   / search   Esc back"

    def __init__(self, session: Session, log: list[str]) -> None:
        super().__init__(session)
        self._lines = log

    def body(self) -> Iterable[Widget]:
        yield SearchableLog(len(self._lines) + 1)

    def on_mount(self) -> None:
        self.call_after_refresh(self.query_one(SearchableLog).write_lines, self._lines)

    def action_back(self) -> None:
        self.app.pop_screen()
