"""The stick's first page. It can be answered with the arrows and Enter alone."""

from collections.abc import Mapping
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.events import Key

from screens.kit.page import MenuPage
from screens.kit.text import text
from screens.kit.widgets import Menu
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, explain


class LayoutPage(MenuPage):
    HEADING = "Choose the keyboard layout"
    KEYS = "Up/Down or a letter choose   Right variants   Enter select   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("right", "variants", priority=True)]

    def __init__(self, session: Session, family: str | None = None) -> None:
        """With a `family`, the page lists the variants of that layout."""
        super().__init__(session)
        assert session.on_stick
        self._stick, self._family = session.on_stick, family
        shown = (
            layout
            for layout in self._stick.layouts()
            if (layout.code == family if family else not layout.variant)
        )
        ordered = sorted(shown, key=lambda x: (x.code != "us", bool(x.variant), x.name))
        self._layouts = {f"{layout.code} {layout.variant}": layout for layout in ordered}

    def words(self) -> Content:
        return text("A passphrase only fits if it is typed in the layout that it was chosen in.")

    def ways(self) -> Mapping[str, Content | str]:
        return {key: layout.name for key, layout in self._layouts.items()}

    def on_key(self, event: Key) -> None:
        menu, letter = self.query_one(Menu), (event.character or "?").upper()
        fitting = [n for n, x in enumerate(self._layouts.values()) if x.name.startswith(letter)]
        if fitting:
            menu.highlighted = next((n for n in fitting if n > (menu.highlighted or 0)), fitting[0])

    def action_variants(self) -> None:
        family = self._layouts[self.query_one(Menu).highlighted_key].code
        self.app.switch_screen(LayoutPage(self.session, family))

    async def choose(self, key: str) -> None:
        self.hint("Setting the layout...")
        try:
            await self._stick.set_layout(self._layouts[key])
        except EXPLAINABLE as error:
            self.complain(explain(error))
        else:
            self.session.navigator.go_home()

    def action_back(self) -> None:
        if self._family:
            self.app.switch_screen(LayoutPage(self.session))
        else:
            self.session.navigator.go_home()
