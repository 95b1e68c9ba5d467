"""A log that follows its end until it is scrolled, and can be searched."""

from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widgets import Input, Log

from screens.kit.widgets import Entry, Field

_FOUND = Style(reverse=True)


class _Lines(Log):
    sought = ""

    def on_resize(self) -> None:
        # Log stops following once it has been made shorter, as if the user had scrolled up.
        if not self.sought:
            self.scroll_end(animate=False, immediate=True, x_axis=False)

    def mark(self, line: Text) -> Text:
        if self.sought:
            line.highlight_words([self.sought], _FOUND, case_sensitive=False)
        return line


class SearchableLog(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search"),
        Binding("n", "find(-1)"),
        Binding("N", "find(1)"),
        Binding("escape", "end_search"),
    ]

    def __init__(self, most_lines: int) -> None:
        super().__init__()
        self._lines = _Lines(highlight=True, max_lines=most_lines)
        self._lines.highlighter = self._lines.mark  # type: ignore[assignment]
        self._entry = Entry()
        self._field = Field("Search the log", self._entry)
        self._field.display = False
        self._found: int | None = None

    def compose(self) -> ComposeResult:
        yield self._lines
        yield self._field

    def write_lines(self, lines: list[str]) -> None:
        self._lines.write_lines(lines, scroll_end=not self._lines.sought)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "search" or self._field.display

    def action_search(self) -> None:
        self._field.display = True
        self._entry.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._seek(event.value)
        self._lines.focus()
        self.action_find(-1) if event.value else self.action_end_search()

    def _seek(self, words: str) -> None:
        self._lines.sought, self._found = words, None
        self._lines.notify_style_update()  # drops the lines that were drawn before
        self._lines.refresh()

    def action_find(self, step: int) -> None:
        sought = self._lines.sought.lower()
        hits = [n for n, line in enumerate(self._lines.lines) if sought in line.lower()]
        if not hits:
            self._field.relabel("Not in the log")
            return
        place = hits.index(self._found) + step if self._found in hits else -1
        self._found = hits[place % len(hits)]
        self._field.relabel(f"{hits.index(self._found) + 1}/{len(hits)}, n: earlier")
        self._lines.scroll_to(y=self._found - self._lines.size.height // 2, animate=False)

    def action_end_search(self) -> None:
        self._seek("")
        self._field.relabel("Search the log")
        self._field.display = False
        self._lines.focus()
        self._lines.scroll_end(animate=False, x_axis=False)
