from collections.abc import Callable, Iterable

from pydantic import SecretStr
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.widgets import Entry, Field
from screens.session import Session


class SecretPage(Form):
    """Asks for a passphrase that exists already, over the page that needs it."""

    HEADING = "Unlock"
    KEYS = "Enter unlock   Esc cancel"

    def __init__(
        self,
        session: Session,
        words: Content,
        take: Callable[[SecretStr], None],
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__(session)
        self._words, self._take, self._then, self._otherwise = words, take, then, otherwise

    def body(self) -> Iterable[Widget]:
        yield Static(self._words, classes="intro")
        yield Field("Passphrase", Entry(name="passphrase", secret=True))

    def keep(self) -> str | None:
        if not (passphrase := self.value("passphrase")):
            return "Type the passphrase, or press Esc."
        self._take(SecretStr(passphrase))
        return None

    def go_on(self) -> None:
        self.app.pop_screen()
        self._then()

    def action_back(self) -> None:
        self.app.pop_screen()
        self._otherwise()
