"""The questions before a disk or a partition with something to lose is chosen for an erase."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from textual.app import App
from textual.content import Content

from screens.kit.choices import Way
from screens.kit.prompt import Prompt
from screens.kit.text import BAD, hanging, lines, text
from screens.session import Session
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.leftovers import Leftover
from zinstall.model.text import printable
from zinstall.planner.room.old_system import only
from zinstall.planner.storage.disks import contents, other_systems
from zinstall.planner.storage.erasing import is_failing, leftover_lines, leftovers_on

Rows = list[Content | str]


class Consent:
    def __init__(
        self,
        app: App[Any],
        session: Session,
        at_risk: Callable[[Disk], list[str]] = other_systems,
    ) -> None:
        self._app, self._session, self._at_risk = app, session, at_risk

    def to_disks(self, disks: Sequence[Disk], then: Way) -> None:
        """Each matter is asked by itself, so that a yes to one is none to the other."""
        failing = [row for disk in filter(is_failing, disks) for row in _failing_rows(disk)]
        ask_losses = partial(self._ask_about_losses, "disk", disks, then)
        self._ask("This disk is failing", failing, "Use it anyway?", ask_losses, "disk")

    def to_partitions(self, disk: Disk, parts: Sequence[BlockDevice], then: Way) -> None:
        each = (only(disk, [part]).but(path=part.path) for part in parts)
        self._ask_about_losses("partition", each, then)

    def to_leftovers(self, path: str, leftovers: Sequence[Leftover], then: Way) -> None:
        rows = _leftover_rows(f"the old system on {path}", leftovers)
        self._ask("Some of it was never copied", rows, "Erase that too?", then)

    def _ask_about_losses(self, noun: str, disks: Iterable[Disk], then: Way) -> None:
        rows = [row for disk in disks for row in self._loss_rows(disk)]
        self._ask(f"This {noun} holds data that you may need", rows, "Erase that too?", then, noun)

    def _loss_rows(self, disk: Disk) -> Rows:
        rows: Rows = []
        if others := self._at_risk(disk):
            rows.append(text((f"{disk.path} holds {' and '.join(others)}.", BAD)))
        rows += _leftover_rows(disk.path, leftovers_on(disk, self._session.known))
        return [*rows, printable(f"{disk.description}: {contents(disk)}")] if rows else []

    def _ask(self, title: str, rows: Rows, label: str, then: Way, noun: str = "") -> None:
        def needs_yes(line: str) -> str | None:
            otherwise = f"choose another {noun}" if noun else "keep it"
            return None if line.lower() == "yes" else f"Type yes, or press Esc to {otherwise}."

        if rows:
            words = lines(
                *rows, "", "Type yes to go on. Nothing is erased before you confirm the plan."
            )
            self._app.push_screen(Prompt(self._session, title, words, label, needs_yes, then))
        else:
            then()


def _leftover_rows(holder: str, leftovers: Sequence[Leftover]) -> Rows:
    listed = [hanging(line, "- ") for line in leftover_lines(leftovers)]
    return [text((f"Only {holder} has these:", BAD)), *listed] if listed else []


def _failing_rows(disk: Disk) -> Rows:
    signs = disk.smart.health_notes if disk.smart else ()
    verdict = text(
        (
            f"SMART calls {disk.path} failing. That is the disk's own report on its health. "
            "The disk can lose what is written to it.",
            BAD,
        )
    )
    return [verdict, *(hanging(printable(sign), "- ") for sign in signs)]
