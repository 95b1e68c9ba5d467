"""From a prepared copy to the reboot: now, at a time, or later."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from textual.app import App
from textual.content import Content

from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.page import MenuPage
from screens.kit.prompt import Prompt
from screens.kit.text import CAUTION, lines, text
from screens.manage.first_boot import FirstBootGuide, rehearsal_ways
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, BadInput, explain
from zinstall.model.event import Request
from zinstall.model.journal import RunStatus
from zinstall.model.switch import Switch
from zinstall.model.text import printable
from zinstall.planner.checks.encryption import unlocks_remotely
from zinstall.planner.text.switch import parse_time, switch_lines, time_text


def can_switch(status: RunStatus) -> bool:
    """On the old system: the copy is prepared, or was until a switch failed or was called off."""
    journal = status.journal
    if status.state in ("running", "aborted", "switched") or journal.workflow != "convert":
        return False
    was_prepared = journal.origin.switches and journal.nodes[-1].attempts > 0
    return status.last_switch is not None or (was_prepared and not journal.is_switched)


def postponement_rows(status: RunStatus | None) -> list[Content]:
    """For a run that has stopped. Hours may have passed, so a reboot takes a new yes."""
    words = "No switch follows by itself. It is offered again once the copy has caught up."
    return [text((words, CAUTION))] if status and can_switch(status) else []


class SwitchGuide(Guide):
    def __init__(self, app: App[Any], session: Session, status: RunStatus, back: Way) -> None:
        super().__init__(app, session)
        self._status, self._back = status, back

    def ways(self) -> dict[str, str]:
        ways = {"switch-now": "Switch now...", "switch-at": "Switch at a time..."}
        if self.session.first_boot and self._status.journal.finished:
            ways |= rehearsal_ways(self._status.journal.layout)
        return ways | {"catch-up": "Catch up: copy what has changed, and do not switch yet"}

    def choose(self, key: str) -> None:
        if key == "switch-now":
            self._after_a_look(partial(self._confirm, None))
        elif key == "switch-at":
            self._after_a_look(self._ask_for_the_time)
        elif key == "rehearse":
            FirstBootGuide(self.app, self.session).rehearse(self._status.journal.layout, self._back)
        else:
            self.session.navigator.resume_run(self._status, Request(sync_again=True))

    def _after_a_look(self, ask: Way) -> None:
        """Where the passphrase can be typed depends on what is installed by now."""

        def go_on(_: None) -> None:
            self._back()
            ask()

        if self._status.journal.layout.encrypted:
            self.wait("Looking at this machine", lambda _: self.session.look(), go_on, self._back)
        else:
            ask()

    def _ask_for_the_time(self) -> None:
        at: float | None = None

        def accept(line: str) -> str | None:
            nonlocal at
            try:
                at = parse_time(line, time.time())
            except BadInput as error:
                return str(error)
            return None

        words = text(
            "Give an hour and minute such as 03:00, or a date with them such as 2031-05-17 03:00. "
            f"On this machine it is now {time_text(time.time())}."
        )
        self._ask("Switch at a time", words, "Time", accept, lambda: self._confirm(at))

    def _confirm(self, at: float | None) -> None:
        session, switch = self.session, Switch(at=at)

        def accept(line: str) -> str | None:
            if at and at <= time.time():
                return "That time has passed. Press Esc, and choose again."
            return None if line.lower() == "yes" else "Type yes, or press Esc."

        told = switch_lines(self._status.journal.layout, unlocks_remotely(session.machine), switch)
        request = Request(sync_again=True, switch=switch)
        start = partial(session.navigator.resume_run, self._status, request)
        words = text("\n\n".join([*told, "Type yes to switch."]))
        self._ask("Switch to the new system", words, "Switch?", accept, start)

    def _ask(
        self, title: str, words: Content, label: str, accept: Callable[[str], str | None], then: Way
    ) -> None:
        self.app.push_screen(Prompt(self.session, title, words, label, accept, then))


class ScheduledPage(MenuPage):
    """Over the run, while its worker waits for the time."""

    HEADING = "The switch is scheduled"
    KEYS = "Up/Down choose   Enter select   Esc watch the run"

    def __init__(self, session: Session, notice: str) -> None:
        super().__init__(session)
        self._notice = notice

    def words(self) -> Content:
        return lines(
            text((self._notice, CAUTION)),
            "",
            "This window need not stay open. Until then, the system goes on as before.",
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {"leave": "Quit, and leave it scheduled", "stop": "Call it off"}

    async def choose(self, key: str) -> None:
        if key == "leave":
            self.quit()
            return
        self.hint("Calling it off...")
        try:
            await self.session.runs.stop()
        except EXPLAINABLE as error:
            self.complain(explain(error))

    def quit(self) -> None:
        self.app.exit(printable(self._notice, keep_lines=True))

    def action_back(self) -> None:
        self.app.pop_screen()
