from collections.abc import Mapping

from textual.content import Content

from screens.kit.text import CAUTION, finding_text, lines, text
from screens.run.ending import EndingPage
from screens.run.switch import SwitchGuide
from screens.session import Session
from zinstall.model.finding import gravest_first
from zinstall.model.journal import RunStatus
from zinstall.planner.text.switch import PREPARED
from zinstall.planner.text.wording import next_steps

_CHOICE = (
    "The switch copies the last changes, and moves over in one reboot. It can wait for days, and "
    "this machine can be rebooted meanwhile."
)


class PreparedPage(EndingPage):
    HEADING = "Switch now, at a time, or later"

    def __init__(self, session: Session, status: RunStatus, is_called_off: bool = False) -> None:
        super().__init__(session, status)
        self._prepared, self._is_called_off = status, is_called_off

    @property
    def _guide(self) -> SwitchGuide:
        app, session, status = self.app, self.session, self._prepared
        return SwitchGuide(
            app, session, status, lambda: app.switch_screen(PreparedPage(session, status))
        )

    def words(self) -> Content:
        private = self._prepared.journal.private
        findings = gravest_first(private.findings) if private else ()
        return lines(
            *[text(("The switch is called off.", CAUTION))] * self._is_called_off,
            text((PREPARED, "bold ansi_green")),
            "",
            _CHOICE,
            *[""] * bool(findings),
            *map(finding_text, findings),
        )

    def ways(self) -> Mapping[str, Content | str]:
        return self._guide.ways() | {"quit": "Later: quit, and start `zinstall` again to switch"}

    async def choose(self, key: str) -> None:
        if key == "quit":
            self.leave(PREPARED, *(f"- {step}" for step in next_steps(self._prepared)))
        else:
            self._guide.choose(key)
