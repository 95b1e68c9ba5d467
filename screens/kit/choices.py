from collections.abc import Callable, Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.session import Session

Way = Callable[[], object]


class ChoicesPage(MenuPage):
    """Some text, and ways on that each lead to another page."""

    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc back"

    def __init__(
        self, session: Session, title: str, words: Content, ways: Mapping[str, Way], back: Way
    ) -> None:
        super().__init__(session)
        self._title, self._words, self._ways, self._back = title, words, ways, back

    def title_words(self) -> str:
        return self._title

    def words(self) -> Content:
        return self._words

    def ways(self) -> Mapping[str, Content | str]:
        return {label: label for label in self._ways}

    async def choose(self, key: str) -> None:
        self._ways[key]()

    def action_back(self) -> None:
        self._back()
