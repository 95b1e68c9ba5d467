"""Where the new system goes on a disk that it shares."""

from collections.abc import Mapping

from textual.content import Content

from screens.convert.partitions import PartitionsPage
from screens.convert.target import take_room, take_whole_disks
from screens.kit.consent import Consent
from screens.kit.page import MenuPage
from screens.kit.text import CAUTION, STRONG, finding_text, hanging, lines, text
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding
from zinstall.model.text import size_text
from zinstall.planner.room.checks import risk_findings
from zinstall.planner.room.ways import Way, Ways
from zinstall.planner.storage.disks import obstacles, system_disks

_TITLES = {
    "free": "Use its unallocated space",
    "shrink": "Shrink this system",
    "partitions": "Erase some of its partitions...",
    "whole": "Erase the whole disk instead",
}
_NO_PARTITIONS = "Its partitions are in use, or too small."


class RoomPage(MenuPage):
    HEADING = "Make room on the disk"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Esc back"

    def __init__(self, session: Session, disk: Disk | None = None) -> None:
        """The answers change only once a way is chosen."""
        super().__init__(session)
        self._disk = disk or session.disks[0]
        self._ways = Ways(session.machine, self._disk, session.answers.source)
        self._effects: dict[str, Content] = {}
        self._refusals: dict[str, str] = {}
        self._judge("free", self._ways.judge("free"))
        if self._disk.path in system_disks(session.machine):
            self._judge("shrink", self._ways.judge("shrink"))
        if most := self._ways.most_from_partitions():
            words = f"The new system gets up to {size_text(most)}. You choose which are lost."
            self._effects["partitions"] = hanging(words, "  ")
        else:
            self._refusals["partitions"] = _NO_PARTITIONS
        if not obstacles(session.machine, self._disk):
            self._effects["whole"] = hanging("Then it is not shared, and nothing stays.", "  ")

    @classmethod
    def applies(cls, session: Session) -> bool:
        return session.shared_disk is not None

    def _judge(self, key: str, way: Way | Finding) -> None:
        if isinstance(way, Finding):
            self._refusals[key] = way.message
        elif way.too_full:
            self._effects[key] = hanging(str(way.too_full), "  not yet: ", CAUTION)
        else:
            self._effects[key] = hanging(_effect(way), "  ")

    def words(self) -> Content:
        disk = self._disk
        return lines(
            f"{disk.path} ({disk.description}) will be changed, not erased. The old system "
            "can start until you remove it, once you are sure of the new one.",
            *map(finding_text, risk_findings(self.session.machine, disk)),
        )

    def ways(self) -> Mapping[str, Content | str]:
        refused = {
            k: hanging(why, "  not possible: ", CAUTION) for k, why in self._refusals.items()
        }
        rows = self._effects | refused
        return {key: lines(text((_TITLES[key], STRONG)), row) for key, row in rows.items()}

    def present_way(self) -> str | None:
        target = self.session.answers.target
        if self.session.shared_disk != self._disk:
            return None
        return "partitions" if target.partitions else target.space

    async def choose(self, key: str) -> None:
        session, disk = self.session, self._disk
        if key in self._refusals:
            self.complain(f"That is not possible. {self._refusals[key]}")
        elif key == "partitions":
            self.app.push_screen(PartitionsPage(session, self._ways, self.go_on))
        elif key == "whole":
            Consent(self.app, session).to_disks([disk], self._take_all)
        else:
            take_room(session, disk, "shrink" if key == "shrink" else "free")
            self.go_on()

    def _take_all(self) -> None:
        take_whole_disks(self.session, [self._disk])
        self.go_on()


def _effect(way: Way) -> str:
    gain, shrink = f"The new system gets {size_text(way.size)}.", way.shrink
    if shrink is None:
        return f"{gain} Every partition stays as it is."
    if shrink.size.after == shrink.size.before:
        return f"{gain} {shrink.mount} keeps its size, as LVM has that much to spare."
    when = "during one reboot" if shrink.boot_area else "while it is in use"
    before, after = size_text(shrink.size.before), size_text(shrink.size.after)
    return f"{gain} {shrink.mount} goes from {before} to {after} {when}, and keeps its files."
