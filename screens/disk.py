from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.page import MenuPage
from screens.prompt import Prompt
from screens.text import BAD, CAUTION, GOOD, STRONG, lines, text
from screens.widgets import Menu
from zinstall.model.disk import Disk
from zinstall.model.text import printable, size_text
from zinstall.planner.disks import contents, obstacles, other_systems
from zinstall.planner.pools import free_pool_name, taken_pool_names
from zinstall.planner.wording import health_text

_HEALTH_STYLES = {"ok": GOOD, "warning": CAUTION, "failing": BAD}


class DiskPage(MenuPage):
    HEADING = "Choose the disk to erase"
    KEYS = "Up/Down choose   Enter select   R look again   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("r,R", "look_again")]

    def body(self) -> Iterable[Widget]:
        machine, chosen = self.session.machine, self.session.disk
        reasons = {disk.path: obstacles(machine, disk) for disk in machine.disks}
        if "disks" in machine.unknown:
            words = text((f"The disks could not be listed: {machine.unknown['disks']}", BAD))
        elif all(reasons.values()):
            words = text(
                ("No disk can be the target. ", CAUTION), "Attach a spare one and press R."
            )
        else:
            words = text("The system is copied to this disk. Everything on it is lost.")
        yield Static(words, classes="intro")
        disks = sorted(machine.disks, key=lambda d: (bool(reasons[d.path]), bool(d.signatures)))
        if disks:
            yield Menu(
                {d.path: _row(d, reasons[d.path]) for d in disks}, chosen.path if chosen else None
            )

    async def choose(self, key: str) -> None:
        disk = next(disk for disk in self.session.machine.disks if disk.path == key)
        if reasons := obstacles(self.session.machine, disk):
            self.complain(f"{disk.path} cannot be chosen: it {' and '.join(reasons)}.")
        elif others := other_systems(disk):
            words = lines(
                text((f"{disk.path} holds {' and '.join(others)}.", BAD)),
                f"{disk.description}: {contents(disk)}",
                "",
                "Type yes if that is to be erased too. Nothing is erased before the review.",
            )
            self.app.push_screen(
                Prompt(self.session, words, "Erase that too?", _needs_yes, lambda: self._take(disk))
            )
        else:
            self._take(disk)

    def _take(self, disk: Disk) -> None:
        session = self.session
        if disk != session.disk:
            session.answer("pool", ashift="auto")
        session.answer(
            "target", disks=(disk.stable_path,), erase_other_systems=bool(other_systems(disk))
        )
        taken, pool = set(taken_pool_names(session.machine, [disk])), session.answers.pool
        name = free_pool_name(pool.name, taken)
        session.answer("pool", name=name, boot_name=free_pool_name(pool.boot_name, taken | {name}))
        self.go_on()

    def action_look_again(self) -> None:
        async def look() -> None:
            await self.session.look()
            await self.recompose()
            self.focus_next()

        self.hint("Looking...")
        self.run_worker(look(), exclusive=True)


def _needs_yes(line: str) -> str | None:
    return None if line.lower() == "yes" else "Type yes, or press Esc to choose another disk."


def _row(disk: Disk, reasons: list[str]) -> Content:
    health = health_text(disk)
    notes = f" ({disk.smart.health_notes[0]})" if disk.smart and disk.smart.health_notes else ""
    rows = [
        text(
            (disk.path, STRONG),
            printable(
                f"  {size_text(disk.size)}  {disk.bus or 'unknown bus'}  {disk.model or 'no model'}"
            ),
        ),
        text(
            printable(f"  serial {disk.serial or 'none'}, health "),
            (health + notes, _HEALTH_STYLES.get(health, "")),
        ),
        text(f"  contents: {contents(disk)}"),
    ]
    if reasons:
        rows.append(text((f"  cannot be chosen: it {' and '.join(reasons)}", CAUTION)))
    return lines(*rows)
