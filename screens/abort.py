from collections.abc import Mapping

from textual.content import Content

from screens.page import MenuPage
from screens.prompt import Prompt
from screens.session import Session
from screens.text import BAD, lines, text
from zinstall.model.errors import UserError
from zinstall.model.journal import RunStatus


class AbortPage(MenuPage):
    HEADING = "Abort the conversion"

    def __init__(self, session: Session, status: RunStatus) -> None:
        super().__init__(session)
        self._journal = status.journal
        self._report: list[Content | str] = []

    def words(self) -> Content:
        return lines(
            *self._report
            or [
                "Aborting releases the target, starts the stopped services, and removes the "
                "firmware's entry for the new disk. The run cannot be resumed afterwards."
            ]
        )

    def ways(self) -> Mapping[str, Content | str]:
        if self._report:
            return {"back": "Back to the start"}
        wipe = {"wipe": "Abort, and wipe the target..."} if self._journal.touched_disks else {}
        return {"back": "Do not abort", "abort": "Abort, and leave the target as it is", **wipe}

    async def choose(self, key: str) -> None:
        if key == "back":
            self.action_back()
        elif key == "abort":
            await self._abort(wipe=False)
        else:
            words = lines(
                text(
                    ("Everything on the target is lost, also any work done in the new system.", BAD)
                ),
                self._journal.layout.disks[0].description,
                "",
                "Type wipe to go ahead.",
            )
            self.app.push_screen(
                Prompt(
                    self.session,
                    words,
                    "Confirm",
                    _needs_wipe,
                    lambda: self.run_worker(self._abort(wipe=True)),
                )
            )

    async def _abort(self, wipe: bool) -> None:
        self.hint("Aborting...")
        try:
            # The typed confirmation has named the work that a booted system may hold.
            await self.session.backend.abort(self._report.append, wipe, even_if_booted=True)
            self._report.append("The run is ended.")
        except UserError as error:
            self._report.append(text((str(error), BAD)))
        await self.redraw()

    def action_back(self) -> None:
        self.session.navigator.go_home()


def _needs_wipe(line: str) -> str | None:
    return None if line == "wipe" else "Type wipe, or press Esc."
