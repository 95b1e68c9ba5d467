from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from screens.convert.room import RoomPage
from screens.convert.target import take_whole_disks
from screens.kit.disk_list import MarkingPage
from screens.kit.text import CAUTION, GOOD, hanging, lines, text
from screens.kit.widgets import Menu
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding
from zinstall.planner.room.checks import sharing_obstacles
from zinstall.planner.room.ways import chosen_disks, offers_sharing
from zinstall.planner.storage.disks import obstacles, system_disks
from zinstall.planner.text.no_disk import no_disk_options


class DiskPage(MarkingPage):
    HEADING = "Choose the disk to erase"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s,S", "share")]

    def __init__(self, session: Session) -> None:
        super().__init__(session, session.disks)
        self._shareable: dict[str, Disk] = {}

    def title_words(self) -> str:
        if not self._shareable:
            return self.HEADING
        can_erase = not all(map(self.obstacles, self.session.machine.disks))
        return f"{self.HEADING} or to share" if can_erase else "Choose the disk to share"

    def compose(self) -> ComposeResult:
        """Also after each look."""
        machine, source = self.session.machine, self.session.answers.source
        self._shareable = {d.path: d for d in machine.disks if offers_sharing(machine, d, source)}
        return super().compose()

    def obstacles(self, disk: Disk) -> list[str]:
        return obstacles(self.session.machine, disk)

    def _objection_rows(self) -> list[Content]:
        answers = self.session.answers
        found = chosen_disks(self.session.machine, answers) if answers.target.disks else ()
        return [text((found.message, CAUTION))] if isinstance(found, Finding) else []

    def words(self) -> Content:
        loss = "Unless it is shared, all" if self._shareable else "Everything"
        return lines(
            *self._objection_rows(),
            f"The system is copied to this disk, the target. {loss} on it is lost.",
            "For a mirror or raidz (ZFS's kinds of RAID), mark several disks with Space.",
        )

    def words_without_disk(self) -> Content:
        if self._shareable:
            return lines(
                *self._objection_rows(),
                "No disk is free to be erased, but the new system can share one with what is on "
                "it now. To use a spare disk instead, attach it and press R.",
            )
        return lines(
            text(("No disk can be the target. ", CAUTION), "Make one available, then press R."),
            *(hanging(option, "- ") for option in no_disk_options(self.session.machine)),
        )

    def rank(self, disk: Disk) -> tuple[bool, ...]:
        is_barred = bool(self.obstacles(disk)) and disk.path not in self._shareable
        return is_barred, *super().rank(disk)

    def verdict_rows(self, disk: Disk) -> list[Content]:
        machine, reasons = self.session.machine, " and ".join(self.obstacles(disk))
        if disk.path not in self._shareable:
            is_own = disk.table and not machine.rescue and disk.path in system_disks(machine)
            causes = " and ".join(sharing_obstacles(machine, disk)) if is_own else ""
            unshared = hanging(f"it {causes}", "  cannot be shared: ", CAUTION)
            return [*super().verdict_rows(disk), *[unshared] * bool(causes)]
        if reasons:
            return [hanging(f"it {reasons}, so it is not erased", "  can be shared: ", GOOD)]
        if disk == self.session.shared_disk:
            return [text(("  is to be shared, and Enter shows how", GOOD))]
        return [text(("  can be shared instead of erased: press S", GOOD))]

    def present_way(self) -> str | None:
        return next((disk.path for disk in self.session.disks), None)

    def action_mark(self) -> None:
        for menu in self.query(Menu):
            shared = self._shareable.get(menu.highlighted_key)
            if shared and self.obstacles(shared):
                self.complain(f"{shared.path} can only be shared, and so be the only target.")
            else:
                super().action_mark()

    def action_share(self) -> None:
        for menu in self.query(Menu):
            if disk := self._shareable.get(path := menu.highlighted_key):
                self.app.switch_screen(RoomPage(self.session, disk))
            else:
                self.complain(f"{path} cannot be shared: it {self._why_unshared(path)}.")

    def _why_unshared(self, path: str) -> str:
        machine = self.session.machine
        disk = next(disk for disk in machine.disks if disk.path == path)
        return " and ".join(sharing_obstacles(machine, disk)) or "has no room beside what is on it"

    async def choose(self, key: str) -> None:
        disk = self._shareable.get(key)
        # Enter keeps an answer, and must not turn a shared disk into one that is erased.
        if disk and not self.marked and (self.obstacles(disk) or disk == self.session.shared_disk):
            self.app.switch_screen(RoomPage(self.session, disk))
        else:
            await super().choose(key)

    def take(self, disks: Sequence[Disk]) -> None:
        take_whole_disks(self.session, disks)
        self.go_on()
