"""A log that wraps its lines, follows its end until it is scrolled, and can be searched."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from rich.cells import chop_cells
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Input

from screens.kit.widgets import Entry, Field

_INDENT = "  "
_NARROWEST = 10


class _Row(NamedTuple):
    line: int
    start: int
    end: int


def _wrapped(number: int, line: str, width: int) -> Iterator[_Row]:
    """After a space if there is one near the edge, and otherwise at the edge."""
    start = 0
    while start < len(line) or not start:
        room = width - len(_INDENT) * bool(start)
        piece = line[start : start + room]
        end = start + (len(piece) if piece.isascii() else len(chop_cells(piece, room)[0]))
        if end < len(line):
            end = line.rfind(" ", (start + end) // 2, end) + 1 or end
        yield _Row(number, start, end)
        start = max(end, start + 1)


class LogLines(ScrollView, can_focus=True):
    def __init__(self, most_lines: int) -> None:
        super().__init__()
        self.sought = ""
        self.lines: list[str] = []
        self._most, self._width = most_lines, 0
        self._rows: list[_Row] = []

    def on_resize(self) -> None:
        if (width := max(self.scrollable_content_region.width, _NARROWEST)) != self._width:
            self._width = width
            self._wrap_from(0)
        if not self.sought:
            self.follow()

    def follow(self) -> None:
        self.scroll_end(animate=False, immediate=True, force=True, x_axis=False)

    def write_lines(self, lines: list[str]) -> None:
        follows, first = self.is_vertical_scroll_end and not self.sought, len(self.lines)
        self.lines += lines
        # In batches, since all that stays is wrapped again.
        if len(self.lines) > self._most * 5 // 4:
            self.lines, first = self.lines[-self._most :], 0
        self._wrap_from(first)
        if follows:
            self.follow()

    def _wrap_from(self, first: int) -> None:
        if not first:
            self._rows.clear()
        for number in range(first, len(self.lines)) if self._width else ():
            self._rows += _wrapped(number, self.lines[number], self._width)
        self.virtual_size = Size(self._width, len(self._rows))
        self.refresh()

    def show_found(self, line: int) -> None:
        place = self.lines[line].lower().find(self.sought.lower())
        rows = (y for y, row in enumerate(self._rows) if row.line == line and place < row.end)
        self.scroll_to(y=next(rows, 0) - self.size.height // 2, animate=False)

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        if y >= len(self._rows):
            return Strip.blank(self.size.width, self.rich_style)
        row = self._rows[y]
        line = Text(self.lines[row.line])
        if self.sought:
            line.highlight_words([self.sought], "reverse", case_sensitive=False)
        shown = Text(_INDENT * bool(row.start)) + line[row.start : row.end]
        strip = Strip(shown.render(self.app.console)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)


class SearchableLog(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search"),
        Binding("n", "find(-1)"),
        Binding("N", "find(1)"),
        Binding("escape", "end_search"),
    ]

    def __init__(self, most_lines: int) -> None:
        super().__init__()
        self._lines = LogLines(most_lines)
        self._entry = Entry()
        self._field = Field("Search the log", self._entry)
        self._field.display = False
        self._found: int | None = None

    def compose(self) -> ComposeResult:
        yield self._lines
        yield self._field

    def write_lines(self, lines: list[str]) -> None:
        self._lines.write_lines(lines)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "search" or self._field.display

    def action_search(self) -> None:
        self._entry.clear()
        self._field.relabel("Search the log")
        self._field.display = True
        self._entry.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._seek(event.value)
        self._lines.focus()
        self.action_find(-1) if event.value else self.action_end_search()

    def _seek(self, words: str) -> None:
        self._lines.sought, self._found = words, None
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
        self._lines.show_found(self._found)

    def action_end_search(self) -> None:
        self._seek("")
        self._field.display = False
        self._lines.focus()
        self._lines.follow()
