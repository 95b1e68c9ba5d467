from collections.abc import Callable, Iterable

from pydantic import SecretStr
from textual.widget import Widget
from textual.widgets import Static

from screens.page import Form
from screens.session import Session
from screens.text import CAUTION, lines, text
from screens.widgets import Entry, Field


class SourcePassphrasePage(Form):
    """Asks for a LUKS passphrase of the old system, over the page that needs it."""

    HEADING = "Unlock the old system"
    KEYS = "Enter unlock   Esc cancel"

    def __init__(
        self,
        session: Session,
        reason: str,
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__(session)
        self._reason, self._then, self._otherwise = reason, then, otherwise

    def body(self) -> Iterable[Widget]:
        yield Static(
            lines(
                text((self._reason, CAUTION)),
                "",
                "Type the LUKS passphrase that the old system asks for when it starts. "
                "It is kept in memory only.",
            ),
            classes="intro",
        )
        yield Field("Passphrase", Entry(name="passphrase", secret=True))

    def keep(self) -> str | None:
        if not (passphrase := self.value("passphrase")):
            return "Type the passphrase, or press Esc."
        self.session.backend.add_source_passphrase(SecretStr(passphrase))
        return None

    def go_on(self) -> None:
        self.app.pop_screen()
        self._then()

    def action_back(self) -> None:
        self.app.pop_screen()
        self._otherwise()
