from collections.abc import Callable, Iterable

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form, Passage
from screens.kit.widgets import Entry, Field
from screens.session import Session


class Prompt(Form):
    """One line to type, over the page that asked for it."""

    KEYS = "Enter accept   Esc cancel"

    def __init__(
        self,
        session: Session,
        title: str,
        words: Content,
        label: str,
        accept: Callable[[str], str | None],
        then: Callable[[], object],
        value: str = "",
    ) -> None:
        """`accept` acts on the line, or says what is wrong with it."""
        super().__init__(session)
        self._words, self._label, self._accept, self._value = words, label, accept, value
        self._title, self._then = title, then

    def title_words(self) -> str:
        return self._title

    def body(self) -> Iterable[Widget]:
        yield Passage(Static(self._words))
        yield Field(self._label, Entry(self._value, name="line"))

    def keep(self) -> str | None:
        return self._accept(self.value("line").strip())

    def go_on(self) -> None:
        self.app.pop_screen()
        self._then()

    def action_back(self) -> None:
        self.app.pop_screen()
