from collections.abc import Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import CAUTION, hanging, lines, text
from screens.session import Session
from zinstall.model.machine import ContainerStore
from zinstall.planner.checks.source import stranded_stores
from zinstall.planner.source.mounts import select


class ContainersPage(MenuPage):
    HEADING = "Container stores"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc back"

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(_stranded(session))

    def words(self) -> Content:
        return lines(
            text(
                ("These stores of container images will not work on the pool as they are.", CAUTION)
            ),
            *(
                hanging(
                    f"{s.engine}'s store in {s.path} uses the {s.driver} driver, {cause}.", "- "
                )
                for s, cause in _stranded(self.session).items()
            ),
            "",
            "Their files are copied, but their images and containers will be hidden in the new "
            "system. Save those that you cannot pull or build again, with `docker save` or "
            "`podman save` on the old system, and load them afterwards.",
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {
            "ask": "Go back: I have not saved them yet",
            "continue": "Go on: I have saved them, or can do without them",
        }

    def present_way(self) -> str | None:
        return self.session.answers.source.containers

    async def choose(self, key: str) -> None:
        self.session.answer("source", containers=key)
        if key == "continue":
            self.go_on()
        else:
            self.action_back()


def _stranded(session: Session) -> dict[ContainerStore, str]:
    return stranded_stores(session.machine, select(session.machine, session.answers.source))
