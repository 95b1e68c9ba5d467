from collections.abc import Mapping

from textual.content import Content

from screens.abort import AbortPage
from screens.done import DonePage
from screens.page import MenuPage
from screens.question import QuestionPage
from screens.session import Session
from screens.text import BAD, CAUTION, finding_text, heading, lines, text
from zinstall.model.errors import UserError
from zinstall.model.event import Request
from zinstall.model.journal import RunStatus
from zinstall.planner.checks.machine import machine_findings, unsupported_system
from zinstall.planner.wording import services_text


class HomePage(MenuPage):
    HEADING = "Move this system onto ZFS"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Ctrl+C quit"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._looked = False
        self._status: RunStatus | None = None
        self._trouble = ""

    def on_mount(self) -> None:
        self.run_worker(self._look())

    async def _look(self) -> None:
        session = self.session
        if not session.recorded and not session.dry_run:
            try:
                self._status = await session.backend.status()
            except UserError as error:
                self._trouble = str(error)
        if self._status and self._status.running:
            session.navigator.watch_run(None)
            return
        await session.look()
        self._looked = True
        await self.redraw()

    def words(self) -> Content:
        if not self._looked:
            return text("Looking at this machine and its disks...")
        machine, status = self.session.machine, self._status
        rows: list[Content | str] = [
            heading(f"{machine.distribution.name}, booted by {machine.firmware.upper()}"),
            "",
        ]
        if status and status.resumable and (current := status.journal.current):
            disk = status.journal.layout.disks[0].description
            rows += [
                text((f"A conversion onto {disk} is unfinished.", CAUTION)),
                f'It stopped at "{current.title}" ({status.state}). {current.message}',
                "",
            ]
        elif status and status.state == "finished":
            rows += [
                f"A conversion onto {status.journal.layout.disks[0].description} is finished.",
                "",
            ]
        else:
            rows += [
                "zinstall copies this system to another disk, with / and /boot on ZFS. "
                "The disk that it runs from stays bootable, and nothing is erased until you have "
                "seen the whole plan and typed a confirmation.",
                "",
            ]
        if status and (services := services_text(status)):
            rows.append(text((services, CAUTION)))
        if reason := self.session.look_only_reason:
            rows.append(
                text(("Look only: ", CAUTION), f"{reason}, so the wizard ends at the review.")
            )
        elif self._trouble:
            rows.append(text(("Stop: ", BAD), self._trouble))
        unsupported = unsupported_system(machine)
        findings = [unsupported] if unsupported else machine_findings(machine)
        return lines(*rows, *(finding_text(f) for f in findings if f.code != "not-root"))

    def ways(self) -> Mapping[str, Content | str]:
        status, ways = self._status, {}
        if not self._looked:
            return {"quit": "Quit"}
        if status and status.resumable:
            ways["resume"] = "Resume the conversion"
        if status and status.state == "finished":
            ways["summary"] = "Show what to do next"
            ways["sync"] = "Sync again: bring the copy up to date with this system"
        if not (status and status.resumable and status.journal.touched_disks):
            ways["convert"] = (
                "Tour the wizard" if self.session.look_only_reason else "Convert this system"
            )
        if status and not status.journal.aborted:
            ways["abort"] = "Abort the conversion..."
        return ways | {"quit": "Quit"}

    async def choose(self, key: str) -> None:
        session, status = self.session, self._status
        if key == "convert":
            session.navigator.turn_page(None, 1)
        elif key == "quit" or status is None:
            self.app.exit()
        elif key == "summary":
            self.app.switch_screen(DonePage(session, status))
        elif key == "abort":
            self.app.switch_screen(AbortPage(session, status))
        elif key == "resume" and (node := status.journal.current) and node.question:
            self.app.switch_screen(QuestionPage(session, status, node.question))
        else:
            session.navigator.resume_run(status, Request(sync_again=key == "sync"))

    def action_back(self) -> None:
        self.hint("Choose Quit, or press Ctrl+C, to leave.")
