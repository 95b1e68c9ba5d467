from collections.abc import Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.prompt import Prompt
from screens.kit.text import CAUTION, lines, text
from screens.manage.first_boot import FirstBootGuide
from screens.run.switch import postponement_rows
from screens.session import Session
from zinstall.model.backup import CHANGED, NO_ROOM
from zinstall.model.event import Request
from zinstall.model.journal import BOOTED, REBOOT, Question, RunStatus
from zinstall.model.names import check_path
from zinstall.model.text import printable
from zinstall.planner.text.wording import services_text

_AFTER_THE_REBOOT = "After the reboot, start `zinstall` again. Its first page offers to resume."


class QuestionPage(MenuPage):
    HEADING = "Waiting for your decision"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc home"

    def __init__(self, session: Session, status: RunStatus, question: Question) -> None:
        super().__init__(session)
        self._status, self._question = status, question
        self._paths: tuple[str, ...] = ()

    def words(self) -> Content:
        services = services_text(self._status)
        details = (f"  {printable(detail)}" for detail in self._question.details)
        return lines(
            self._question.text,
            *([text((services, CAUTION))] if services else []),
            *postponement_rows(self._status),
            "",
            *details,
            *[_AFTER_THE_REBOOT] * (self._question.key == REBOOT),
        )

    def ways(self) -> Mapping[str, Content | str]:
        if self._question.key == REBOOT:
            reboot = {"reboot": "Reboot now"} if self.session.first_boot else {}
            return {"quit": "Quit, and reboot later"} | reboot
        ways = {choice.key: choice.text for choice in self._question.choices}
        leave = {"quit": "Quit, and resume later"}
        if self._question.key == "rescue":
            return leave | {"retry": "I am in rescue mode now"} | ways
        return leave | ways if self._question.key in (BOOTED, CHANGED, NO_ROOM) else ways | leave

    async def choose(self, key: str) -> None:
        if key == "quit":
            # Instructions are needed in the shell. A list of files would only flood it.
            details = () if self._question.paths else self._question.details
            self.app.exit("\n".join([self._question.text, *map(printable, details)]))
        elif key == "reboot" and self._question.key == REBOOT:
            FirstBootGuide(self.app, self.session).reboot(self.action_back, _AFTER_THE_REBOOT)
        elif key == "exclude":
            everything = (
                " Leave the line empty to exclude all that were listed."
                if self._question.paths
                else ""
            )
            words = lines(
                "Name the files or folders to leave out, separated by | if there are "
                f"several.{everything}",
                "",
                *map(printable, self._question.details),
            )
            self.app.push_screen(
                Prompt(
                    self.session,
                    "Paths to leave out",
                    words,
                    "Exclude",
                    self._take_paths,
                    lambda: self._resume(Request(answer=key, exclude=self._paths)),
                )
            )
        elif self._question.key == BOOTED:
            self._resume(Request(sync_again=True, overwrite_booted=True))
        else:
            known = any(choice.key == key for choice in self._question.choices)
            self._resume(Request(answer=key if known else None))

    def _take_paths(self, line: str) -> str | None:
        try:
            self._paths = tuple(
                check_path(path.strip()) for path in line.split("|") if path.strip()
            )
        except ValueError as error:
            return f"That cannot be used: {error}."
        return None if self._paths or self._question.paths else "Name at least one path."

    def _resume(self, request: Request) -> None:
        self.session.navigator.resume_run(self._status, request)

    def action_back(self) -> None:
        self.session.navigator.go_home()
