"""The frame that every screen shares, and its two kinds: forms and menus."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static
from textual.worker import Worker

from screens.kit.text import BAD, CAUTION, text
from screens.kit.widgets import Entry, Menu, Picker
from screens.session import Session

_DRAWING_SECONDS = 10


class Scroller(VerticalScroll, can_focus=False):
    """Scrolled by the page's keys, so the focus stays on what is being answered."""


class Passage(Scroller):
    """Text with its question right below it. It scrolls only once that would leave the screen."""

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        most = container.height * 3 // 4  # the stylesheet's limit for a menu
        below = sum(
            min(other.get_content_height(container, viewport, width), most) + 1
            for other in self.siblings
        )
        return min(super().get_content_height(container, viewport, width), container.height - below)


class Page(Screen[None]):
    HEADING: ClassVar[str]
    KEYS: ClassVar[str] = "Up/Down choose   Enter select   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "escape"),
        Binding("y,Y", "leave_all_the_same"),
        Binding("pageup", "scroll_text(-1)", priority=True),
        Binding("pagedown", "scroll_text(1)", priority=True),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.place = ""
        """Such as "2/8", in the wizard."""
        self.unfinished = ""
        """Work that leaving the page would cut short."""
        self._way_out: Callable[[], object] | None = None
        self._is_drawn = asyncio.Event()

    @classmethod
    def applies(cls, session: Session) -> bool:
        return True

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def title_words(self) -> str:
        return self.HEADING

    def title_text(self) -> Content:
        shell = "   (F4 shell)" if self.session.on_stick else ""
        return text(f"zinstall  {self.place}{self.title_words()}{shell}")

    def compose(self) -> ComposeResult:
        yield Static(self.title_text(), id="title")
        yield Vertical(*self.body(), id="body")
        yield Static(id="hint")
        yield Static(text(self.KEYS), id="keys")

    def note_drawing(self) -> None:
        if not self._is_drawn.is_set() and any(keys.region for keys in self.query("#keys")):
            self._is_drawn.set()

    async def drawn(self) -> None:
        """Work that begins earlier can hold up the page that says what is going on."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_drawn.wait(), _DRAWING_SECONDS)

    def hint(self, words: str | Content) -> None:
        self.query_one("#hint", Static).update(text(words) if isinstance(words, str) else words)

    def complain(self, words: str) -> None:
        self.hint(text((words, BAD)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # A repeated key can arrive after the first has turned the page.
        return self.is_active and (action != "scroll_text" or bool(self.query(Scroller)))

    def leave_by(self, way_out: Callable[[], object]) -> None:
        if self.unfinished:
            self._way_out = way_out
            question = f"{self.unfinished} is under way, and is best left to finish."
            self.hint(text((f"{question} Press Y to stop it half way all the same.", CAUTION)))
        else:
            way_out()

    def action_leave_all_the_same(self) -> None:
        if self.unfinished and self._way_out:
            self._way_out()

    def action_escape(self) -> None:
        self.leave_by(self.action_back)

    def quit(self) -> None:
        self.app.exit()

    def action_scroll_text(self, pages: int) -> None:
        scroller = self.query(Scroller).first()
        scroller.scroll_relative(y=pages * max(scroller.size.height - 1, 1), animate=False)

    def action_back(self) -> None:
        self.session.navigator.turn_page(type(self), -1)

    def go_on(self) -> None:
        self.session.navigator.turn_page(type(self), 1)


class Form(Page):
    """Rows of pickers and entries. Enter accepts them all."""

    KEYS = "Up/Down move   Left/Right change   Enter continue   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous", priority=True),
        Binding("down", "app.focus_next", priority=True),
        # Without priority, so that it cannot overtake characters that were typed or pasted before.
        Binding("enter", "submit"),
    ]

    def keep(self) -> str | None:
        """Put the rows' values into the session, or say what is wrong with them."""
        raise NotImplementedError

    def value(self, name: str) -> str:
        rows: list[Picker | Entry] = [*self.query(Picker), *self.query(Entry)]
        return next(row.value for row in rows if row.name == name)

    def action_submit(self) -> None:
        if problem := self.keep():
            self.complain(problem)
        else:
            self.go_on()

    def action_back(self) -> None:
        self.keep()
        super().action_back()

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, (Picker, Entry)):
            self.hint(self.focused.explanation)

    def on_picker_changed(self, event: Picker.Changed) -> None:
        self.hint(event.picker.explanation)

    def on_input_submitted(self) -> None:
        if self.is_active:
            self.action_submit()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.value and isinstance(event.input, Entry) and event.input.has_focus:
            self.hint(event.input.explanation)


class MenuPage(Page):
    """Some text, and below it the ways on."""

    _choice: Worker[None] | None = None

    def words(self) -> Content:
        raise NotImplementedError

    def ways(self) -> Mapping[str, Content | str]:
        raise NotImplementedError

    def present_way(self) -> str | None:
        return None

    async def choose(self, key: str) -> None:
        raise NotImplementedError

    def body(self) -> Iterable[Widget]:
        yield Passage(Static(self.words()))
        yield Menu(self.ways(), self.present_way())

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.work_on(partial(self.choose, self.query_one(Menu).keys[event.option_index]))

    def work_on(self, choice: Callable[[], Awaitable[None]]) -> None:
        """In a worker, so that a slow choice does not freeze the screen; and only one at a time."""
        if self._choice is None or self._choice.is_finished:
            self._choice = self.run_worker(choice())

    async def redraw(self) -> None:
        await self.recompose()
        self.set_focus(self.query_one(Menu))
