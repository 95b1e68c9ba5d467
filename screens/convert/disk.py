from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from screens.kit.disk_list import DiskListPage
from screens.kit.text import CAUTION, STRONG, hanging, lines, text
from screens.kit.widgets import Menu
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding
from zinstall.model.text import some_of
from zinstall.planner.storage.disks import obstacles, other_systems
from zinstall.planner.storage.erasing import is_failing, leftovers_on
from zinstall.planner.storage.pools import free_pool_name, taken_pool_names
from zinstall.planner.storage.topology import find_targets, topologies_for
from zinstall.planner.text.advice import no_disk_options


class DiskPage(DiskListPage):
    HEADING = "Choose the disk to erase"
    KEYS = "Up/Down choose   Space mark   Enter select   R look again   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "mark")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        chosen = session.disks
        self._marks = {_identity(disk) for disk in chosen} if len(chosen) > 1 else set()

    @property
    def _marked(self) -> list[Disk]:
        disks = self.session.machine.disks
        return [d for d in disks if _identity(d) in self._marks and not self.obstacles(d)]

    def obstacles(self, disk: Disk) -> list[str]:
        return obstacles(self.session.machine, disk)

    def words(self) -> Content:
        answers = self.session.answers
        found = find_targets(self.session.machine, answers) if answers.target.disks else ()
        return lines(
            *([text((found.message, CAUTION))] if isinstance(found, Finding) else []),
            "The system is copied to this disk, the target. Everything on it is lost.",
            "For a mirror or raidz (ZFS's kinds of RAID), mark several disks with Space.",
        )

    def words_without_disk(self) -> Content:
        return lines(
            text(("No disk can be the target. ", CAUTION), "Make one available, then press R."),
            *(hanging(option, "- ") for option in no_disk_options(self.session.machine)),
        )

    def present_way(self) -> str | None:
        return next((disk.path for disk in self.session.disks), None)

    def row(self, disk: Disk) -> Content:
        box = "[x] " if disk in self._marked else "[-] " if self.obstacles(disk) else "[ ] "
        first, *rest = super().row(disk).split("\n")
        return lines(text((box, STRONG)) + first, *("  " + row for row in rest))

    def on_option_list_option_highlighted(self) -> None:
        self._say_what_enter_takes()

    def _say_what_enter_takes(self) -> None:
        marked = [disk.path for disk in self._marked]
        self.hint(f"Enter goes on with what is marked: {some_of(marked, 8)}." if marked else "")

    def action_mark(self) -> None:
        for menu in self.query(Menu):
            if disk := self.eligible_disk(menu.highlighted_key):
                self._marks ^= {_identity(disk)}
                menu.replace_row(disk.path, self.row(disk))
                self._say_what_enter_takes()

    async def choose(self, key: str) -> None:
        if self._marked:
            self.take_with_consent(self._marked)
        else:
            await super().choose(key)

    def take(self, disks: Sequence[Disk]) -> None:
        session = self.session
        if session.disks and tuple(disks) != session.disks:
            session.answer("pool", ashift="auto")
        topology, suitable = session.answers.target.topology, topologies_for(len(disks))
        session.answer(
            "target",
            disks=tuple(disk.stable_path for disk in disks),
            topology=topology if topology in suitable else suitable[0],
            erase_other_systems=any(map(other_systems, disks)),
            erase_uncopied=any(leftovers_on(disk, session.known) for disk in disks),
            allow_failing=any(map(is_failing, disks)),
        )
        taken, pool = set(taken_pool_names(session.machine, disks)), session.answers.pool
        name = free_pool_name(pool.name, taken)
        session.answer("pool", name=name, boot_name=free_pool_name(pool.boot_name, taken | {name}))
        self.go_on()


def _identity(disk: Disk) -> tuple[str, str | None]:
    """A mark must not pass to another disk that gets the same name."""
    return disk.path, disk.serial
