from collections.abc import Iterable
from typing import Any

from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import Form
from screens.kit.text import lines
from screens.kit.widgets import Entry, Field, Picker
from zinstall.model.answers import SwapOptions
from zinstall.model.finding import blockers
from zinstall.model.sizes import is_size_or_empty, short_size
from zinstall.model.text import size_text
from zinstall.planner.defaults import settled
from zinstall.planner.storage.memory import swap_size

_SWAP = {
    "none": "Having no swap saves room, but programs are killed sooner when the memory runs out.",
    "partition": (
        "A swap partition takes its room from the pool for good. It is encrypted if the pool is, "
        "and mirrored if there are several disks."
    ),
    "zram": (
        "zram compresses idle memory instead of writing it to a disk, at some cost in processor "
        "time. It can be changed later."
    ),
}
_ARC = (
    "Type the most memory that ZFS's cache may take, such as 1G. A lower limit leaves more to "
    "programs, but makes reading slower. It can be changed later."
)
_OLD_SWAP = "What you choose replaces the old swap space."


class MemoryPage(Form):
    HEADING = "Swap and memory"

    def body(self) -> Iterable[Widget]:
        session = self.session
        machine, swap, limit = session.machine, session.answers.swap, session.answers.pool.arc_max
        self._followed = settled(machine, session.answers.but(swap=SwapOptions())).swap
        memory = f"This machine has {size_text(machine.memory)} of memory. " * bool(machine.memory)
        yield Static(
            lines(
                f"{memory}{_OLD_SWAP * (self._followed.kind != 'none')}".strip(),
                "Hibernation is turned off, since waking from it can damage a pool.",
                "ZFS keeps a cache in memory, called the ARC, whose size you can limit.",
            ),
            classes="intro",
        )
        yield Picker("Swap", _SWAP, swap.kind or self._followed.kind or "none", "kind")
        advice = (
            "Type a size such as 512M or 2G, or leave it empty for one that suits this machine."
        )
        yield Field("Swap size", Entry(swap.size or "", advice, "size"))
        yield Field("ARC limit", Entry(limit or "", _ARC, "arc", when_empty="left to ZFS"))

    def on_mount(self) -> None:
        self._show_swap()

    def on_picker_changed(self, event: Picker.Changed) -> None:
        self._show_swap()

    def _show_swap(self) -> None:
        picker, size = self.query_one(Picker), self.query(Entry).first()
        picker.detail = "permanent" if picker.value == "partition" else ""
        picker.refresh()
        self.query(Field).first().display = picker.value != "none"
        follows = picker.value == self._followed.kind
        options = self._followed if follows else SwapOptions().but(kind=picker.value)
        size.placeholder = short_size(swap_size(self.session.machine, options))

    def keep(self) -> str | None:
        problems = self._keep_swap(), self._keep_arc_limit()
        return next(filter(None, problems), None)

    def _keep_swap(self) -> str | None:
        kind = self.value("kind")
        size = "" if kind == "none" else self.value("size").strip()
        if not is_size_or_empty(size):
            return "The swap size needs its unit, such as 512M or 2G."
        chosen = None if kind == self._followed.kind and not size else kind
        return self._answer_unless("swap-size", "swap", kind=chosen, size=size or None)

    def _keep_arc_limit(self) -> str | None:
        limit = self.value("arc").strip()
        if not is_size_or_empty(limit):
            return "The ARC limit needs its unit, such as 512M or 2G."
        return self._answer_unless("arc-limit", "pool", arc_max=limit or None)

    def _answer_unless(self, code: str, table: str, **values: Any) -> str | None:
        """Takes the values, unless they lead to the blocker with this code."""
        session, before = self.session, self.session.answers
        session.answer(table, **values)
        problem = next((f for f in blockers(session.plan().findings) if f.code == code), None)
        if problem is None:
            return None
        session.answers = before
        return str(problem)
