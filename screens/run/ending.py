"""What the screens after a run share: the services, and a last word for the shell."""

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import CAUTION, GOOD, text
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.job import Job
from zinstall.model.journal import RunStatus
from zinstall.planner.text.wording import services_text


class EndingPage(MenuPage):
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc home"

    def __init__(self, session: Session, status: RunStatus | None) -> None:
        super().__init__(session)
        self.status = status

    @property
    def job(self) -> Job | None:
        return self.status.journal.job if self.status else None

    def services_rows(self) -> list[Content]:
        return [text(("Services are still stopped.", CAUTION))] if self.services_ways() else []

    def services_ways(self) -> dict[str, str]:
        return (
            {"services": "Start the services again"}
            if self.status and self.status.services_stopped
            else {}
        )

    async def start_services(self) -> None:
        self.hint("Starting the services...")
        self.unfinished = "Starting the services"
        try:
            complaint = await self.session.backend.start_services()
            self.status = await self.session.backend.status()
        except EXPLAINABLE as error:
            complaint = explain(error)
        self.unfinished = ""
        await self.redraw()
        self.complain(complaint) if complaint else self.hint(
            text(("The services are running.", GOOD))
        )

    def leave(self, *last_words: str, status: int = 0) -> None:
        services = services_text(self.status) if self.status else None
        self.app.exit("\n".join(filter(None, (*last_words, services))), return_code=status)

    def quit(self) -> None:
        self.run_worker(self.choose("quit"))

    def action_back(self) -> None:
        self.session.navigator.go_home()
