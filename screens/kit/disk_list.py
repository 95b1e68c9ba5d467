"""The list of the machine's disks, from which a run takes its own."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.consent import Consent
from screens.kit.page import MenuPage
from screens.kit.text import BAD, CAUTION, GOOD, STRONG, hanging, lines, text
from screens.kit.widgets import Menu
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.text import printable, size_text, some_of
from zinstall.planner.storage.disks import contents, other_systems
from zinstall.planner.storage.erasing import is_the_way_back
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
        disks = sorted(machine.disks, key=self.rank)
        if disks:
            yield Menu({disk.path: self.row(disk) for disk in disks}, self.present_way())

    def rank(self, disk: Disk) -> tuple[bool, ...]:
        return bool(self.obstacles(disk)), bool(disk.signatures)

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
        return lines(*rows, *self.verdict_rows(disk))

    def verdict_rows(self, disk: Disk) -> list[Content]:
        reasons = " and ".join(self.obstacles(disk))
        return [hanging(f"it {reasons}", "  cannot be chosen: ", CAUTION)] if reasons else []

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
        Consent(self.app, self.session, self.at_risk).to_disks(disks, partial(self.take, disks))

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


class MarkingPage(DiskListPage):
    """For a pool of one disk or of several."""

    KEYS = "Up/Down choose   Space mark   Enter select   R look again   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "mark")]

    def __init__(self, session: Session, chosen: Sequence[Disk] = ()) -> None:
        super().__init__(session)
        self._marks = {_identity(disk) for disk in chosen} if len(chosen) > 1 else set()

    @property
    def marked(self) -> list[Disk]:
        disks = self.session.machine.disks
        return [d for d in disks if _identity(d) in self._marks and not self.obstacles(d)]

    def row(self, disk: Disk) -> Content:
        box = "[x] " if disk in self.marked else "[-] " if self.obstacles(disk) else "[ ] "
        first, *rest = super().row(disk).split("\n")
        return lines(text((box, STRONG)) + first, *("  " + row for row in rest))

    def on_option_list_option_highlighted(self) -> None:
        self._say_what_enter_takes()

    def _say_what_enter_takes(self) -> None:
        marked = [disk.path for disk in self.marked]
        self.hint(f"Enter goes on with what is marked: {some_of(marked, 8)}." if marked else "")

    def action_mark(self) -> None:
        for menu in self.query(Menu):
            if disk := self.eligible_disk(menu.highlighted_key):
                self._marks ^= {_identity(disk)}
                menu.replace_row(disk.path, self.row(disk))
                self._say_what_enter_takes()

    async def choose(self, key: str) -> None:
        if self.marked:
            self.take_with_consent(self.marked)
        else:
            await super().choose(key)


def _identity(disk: Disk) -> tuple[str, str | None]:
    """A mark must not pass to another disk that gets the same name."""
    return disk.path, disk.serial
