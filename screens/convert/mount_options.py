from collections.abc import Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import CAUTION, hanging, lines, text
from screens.session import Session
from zinstall.planner.checks.datasets import unfit_options
from zinstall.planner.source.mounts import plan_mounts


class MountOptionsPage(MenuPage):
    HEADING = "Mount options and quotas"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc back"

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(_unfit(session))

    def words(self) -> Content:
        return lines(
            text(
                ("These mount options and quotas cannot be carried over to the datasets.", CAUTION)
            ),
            *(hanging(f"{p}: {'; '.join(lost)}", "- ") for p, lost in _unfit(self.session).items()),
            "",
            "A filesystem keeps its options only if it gets a dataset of its own. The system's own "
            "datasets have to stay writable. zinstall cannot read quotas that are turned off.",
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {"ask": "Go back", "continue": "Go on: the new system can do without them"}

    def present_way(self) -> str | None:
        return self.session.answers.source.mount_options

    async def choose(self, key: str) -> None:
        self.session.answer("source", mount_options=key)
        if key == "continue":
            self.go_on()
        else:
            self.action_back()


def _unfit(session: Session) -> dict[str, tuple[str, ...]]:
    machine, answers = session.machine, session.answers
    return unfit_options(machine, answers, plan_mounts(machine, answers.source))
