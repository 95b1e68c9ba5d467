"""Form rows. They use no glyph that the Linux console or a serial line lacks."""

import textwrap
from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widgets import Input, OptionList, Static

from screens.kit.text import text
from zinstall.model.text import printable

LABEL_WIDTH = 22


class Picker(Static, can_focus=True):
    """One of a few values, each with a sentence on what it costs."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,space", "turn(1)"),
        Binding("left", "turn(-1)"),
    ]

    class Changed(Message):
        def __init__(self, picker: "Picker") -> None:
            super().__init__()
            self.picker = picker

    def __init__(
        self,
        label: str,
        choices: Mapping[str, str],
        value: str,
        name: str,
        detail: str = "",
        width: int = LABEL_WIDTH,
    ) -> None:
        super().__init__(name=name)
        if value not in choices:  # an answers file has more values than the pages offer
            choices = {**choices, value: "This value is from the saved answers."}
        self._label, self._choices, self._width = label, choices, width
        self.value, self.detail = value, detail

    @property
    def explanation(self) -> str:
        return self._choices[self.value]

    def render(self) -> Content:
        value = f"< {self.value} >" if len(self._choices) > 1 else f"  {self.value}"
        marker = ">" if self.has_focus else " "
        start = text(
            f"{marker} {printable(self._label):{self._width - 2}}", (f"{value:10} ", "bold")
        )
        rows = textwrap.wrap(self.detail, max(self.app.size.width - 3 - start.cell_length, 20))
        return start + text(f"\n{' ' * start.cell_length}".join(rows))

    def action_turn(self, step: int) -> None:
        values = list(self._choices)
        self.value = values[(values.index(self.value) + step) % len(values)]
        self.refresh()
        self.post_message(self.Changed(self))

    def on_click(self) -> None:
        self.action_turn(1)


class Entry(Input):
    def __init__(
        self,
        value: str = "",
        explanation: str = "",
        name: str | None = None,
        secret: bool = False,
        when_empty: str = "",
    ) -> None:
        # Nobody could see that a passphrase was added to an earlier one, so it replaces that.
        super().__init__(
            value, when_empty, password=secret, compact=True, select_on_focus=secret, name=name
        )
        self.explanation = explanation


class Field(Horizontal):
    def __init__(self, label: str, entry: Entry) -> None:
        super().__init__()
        self._label, self._entry = label, entry

    def compose(self) -> ComposeResult:
        yield Static(text(f"  {self._label}"), classes="label")
        yield self._entry

    def relabel(self, label: str) -> None:
        self.query_one(Static).update(text(f"  {label}"))


class Menu(OptionList):
    """The highlighted row is also marked with >, for terminals without colour."""

    def __init__(self, rows: Mapping[str, Content | str], start: str | None = None) -> None:
        self._rows = [text(row) if isinstance(row, str) else row for row in rows.values()]
        self.keys = list(rows)
        self._marked = self.keys.index(start) if start in rows and start else 0
        super().__init__(*(self._prompt(index) for index in range(len(rows))), compact=True)
        self.highlighted = self._marked

    @property
    def highlighted_key(self) -> str:
        return self.keys[self.highlighted or 0]

    def replace_row(self, key: str, row: Content) -> None:
        index = self.keys.index(key)
        self._rows[index] = row
        self.replace_option_prompt_at_index(index, self._prompt(index))

    def _prompt(self, index: int) -> Content:
        first, *rest = self._rows[index].split("\n")
        marker = "> " if index == self._marked else "  "
        if index == self._marked:
            # Red and yellow cannot be read on the highlight's blue.
            first, rest = Content(first.plain), [Content(row.plain) for row in rest]
        return Content("\n").join([marker + first, *("  " + row for row in rest)])

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        previous, self._marked = self._marked, event.option_index
        for index in {previous, self._marked}:
            self.replace_option_prompt_at_index(index, self._prompt(index))
