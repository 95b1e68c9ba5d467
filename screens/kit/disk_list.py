"""The list of the machine's disks, from which a conversion or an attachment takes its own."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.page import MenuPage
from screens.kit.prompt import Prompt
from screens.kit.text import BAD, CAUTION, GOOD, STRONG, hanging, lines, text
from screens.kit.widgets import Menu
from zinstall.model.disk import Disk
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.text import printable, size_text
from zinstall.planner.storage.disks import contents, other_systems
from zinstall.planner.storage.erasing import (
    is_failing,
    is_the_way_back,
    leftover_lines,
    leftovers_on,
)
from zinstall.planner.text.wording import health_text

_HEALTH_STYLES = {"ok": GOOD, "warning": CAUTION, "failing": BAD}


class DiskListPage(MenuPage):
    KEYS = "Up/Down choose   Enter select   R look again   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("r,R", "look_again")]

    def obstacles(self, disk: Disk) -> list[str]:
        raise NotImplementedError

    def at_risk(self, disk: Disk) -> list[str]:
        return other_systems(disk)

    def words_without_disk(self) -> Content:
        raise NotImplementedError

    def take(self, disks: Sequence[Disk]) -> None:
        raise NotImplementedError

    def body(self) -> Iterable[Widget]:
        machine = self.session.machine
        if "disks" in machine.unknown:
            words = text((f"The disks could not be listed: {machine.unknown['disks']}", BAD))
        elif all(map(self.obstacles, machine.disks)):
            words = self.words_without_disk()
        else:
            words = self.words()
        yield Static(words, classes="intro")
        disks = sorted(machine.disks, key=lambda d: (bool(self.obstacles(d)), bool(d.signatures)))
        if disks:
            yield Menu({disk.path: self.row(disk) for disk in disks}, self.present_way())

    def row(self, disk: Disk) -> Content:
        health = health_text(disk)
        notes = f" ({disk.smart.health_notes[0]})" if disk.smart and disk.smart.health_notes else ""
        kind = f"  {size_text(disk.size)}  {disk.bus or 'unknown bus'}  {disk.model or 'no model'}"
        rows = [
            text((disk.path, STRONG), printable(kind)),
            text(
                printable(f"  serial {disk.serial or 'none'}, health "),
                (health + notes, _HEALTH_STYLES.get(health, "")),
            ),
            hanging(contents(disk), "  contents: "),
        ]
        if reasons := self.obstacles(disk):
            rows.append(hanging(f"it {' and '.join(reasons)}", "  cannot be chosen: ", CAUTION))
        return lines(*rows)

    def eligible_disk(self, path: str) -> Disk | None:
        """Complains about a disk that cannot be chosen."""
        disk = next(disk for disk in self.session.machine.disks if disk.path == path)
        if reasons := self.obstacles(disk):
            self.complain(f"{disk.path} cannot be chosen: it {' and '.join(reasons)}.")
            return None
        if is_the_way_back(disk, self.session.known):
            self.complain(
                f"{disk.path} holds the old system, which is your way back. Commit to the new "
                'system first: choose "Check this system" on the first page.'
            )
            return None
        return disk

    async def choose(self, key: str) -> None:
        if disk := self.eligible_disk(key):
            self.take_with_consent([disk])

    def take_with_consent(self, disks: Sequence[Disk]) -> None:
        """Each matter is asked by itself, so that a yes to one is none to the other."""
        losses = [row for disk in disks for row in self._loss_rows(disk)]
        failing = [row for disk in filter(is_failing, disks) for row in _failing_rows(disk)]
        take = partial(self.take, disks)
        ask_losses = partial(
            self._ask, "This disk holds data that you may need", losses, "Erase that too?", take
        )
        self._ask("This disk is failing", failing, "Use it anyway?", ask_losses)

    def _loss_rows(self, disk: Disk) -> list[Content | str]:
        rows: list[Content | str] = []
        if others := self.at_risk(disk):
            rows.append(text((f"{disk.path} holds {' and '.join(others)}.", BAD)))
        if leftovers := leftovers_on(disk, self.session.known):
            rows.append(text((f"Only {disk.path} has these:", BAD)))
            rows += (hanging(line, "- ") for line in leftover_lines(leftovers))
        return [*rows, printable(f"{disk.description}: {contents(disk)}")] if rows else []

    def _ask(
        self, title: str, rows: list[Content | str], label: str, then: Callable[[], None]
    ) -> None:
        if rows:
            words = lines(
                *rows, "", "Type yes to go on. Nothing is erased before you confirm the plan."
            )
            self.app.push_screen(Prompt(self.session, title, words, label, _needs_yes, then))
        else:
            then()

    def action_look_again(self) -> None:
        self.hint("Looking...")
        self.run_worker(self.look_again(), exclusive=True)

    async def look_again(self) -> None:
        try:
            await self.session.look()
        except EXPLAINABLE as error:
            self.complain(explain(error))
            return
        await self.recompose()
        self.focus_next()


def _failing_rows(disk: Disk) -> list[Content | str]:
    signs = disk.smart.health_notes if disk.smart else ()
    verdict = text(
        (
            f"SMART calls {disk.path} failing. That is the disk's own report on its health. "
            "The disk can lose what is written to it.",
            BAD,
        )
    )
    return [verdict, *(hanging(printable(sign), "- ") for sign in signs)]


def _needs_yes(line: str) -> str | None:
    return None if line.lower() == "yes" else "Type yes, or press Esc to choose another disk."
