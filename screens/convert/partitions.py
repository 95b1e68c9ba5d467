"""The partitions of a shared disk that are erased for the new system."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from screens.convert.target import take_room
from screens.kit.consent import Consent
from screens.kit.page import MenuPage
from screens.kit.text import CAUTION, STRONG, hanging, lines, text
from screens.kit.widgets import Menu
from screens.session import Session
from zinstall.model.disk import BlockDevice
from zinstall.model.finding import Finding
from zinstall.model.text import size_text, some_of
from zinstall.planner.room.extents import free_extents
from zinstall.planner.room.ways import Space, Ways, named_partitions
from zinstall.planner.storage.disks import content

_FREE = "free"


class PartitionsPage(MenuPage):
    """Over the page with the ways to make room."""

    HEADING = "Choose the partitions to erase"
    KEYS = "Up/Down choose   Space mark   Enter select   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "mark")]

    def __init__(self, session: Session, ways: Ways, then: Callable[[], object]) -> None:
        super().__init__(session)
        self._ways, self._disk, self._then = ways, ways.disk, then
        self._parts = {part.path: part for part in ways.disk.partitions}
        objections = {path: ways.objection(part) for path, part in self._parts.items()}
        self._objections = {path: found.message for path, found in objections.items() if found}
        target, self._marks = session.answers.target, set[str]()
        if session.shared_disk == ways.disk and target.partitions:
            named = {part.path for part in named_partitions(ways.disk, target)}
            self._marks = named.difference(self._objections).union([_FREE] * bool(target.space))

    def words(self) -> Content:
        return text(
            f"What you choose is lost, and the rest of {self._disk.path} stays as it is. To take "
            "several partitions, mark them with Space. They must lie next to each other."
        )

    def ways(self) -> Mapping[str, Content | str]:
        has_gaps = any(gap.size > self._disk.size // 100 for gap in free_extents(self._disk))
        keys = [*self._parts, *[_FREE] * (has_gaps or _FREE in self._marks)]
        return {key: self._row(key) for key in keys}

    def present_way(self) -> str | None:
        erasable = [path for path in self._parts if path not in self._objections]
        return min(erasable, key=lambda path: path not in self._marks, default=None)

    def _row(self, key: str) -> Content:
        box = "[x] " if key in self._marks else "[-] " if key in self._objections else "[ ] "
        if key == _FREE:
            return text((box, STRONG), "Also take the unallocated space that adjoins them")
        first = text((box + key, STRONG), f"  {content(self._parts[key])}")
        if objection := self._objections.get(key):
            return lines(first, hanging(objection.removeprefix(f"{key} "), "    ", CAUTION))
        return first

    @property
    def _marked(self) -> list[BlockDevice]:
        return [part for path, part in self._parts.items() if path in self._marks]

    @property
    def _space(self) -> Space:
        return "free" if _FREE in self._marks else None

    def on_option_list_option_highlighted(self) -> None:
        self._say_what_enter_takes()

    def _say_what_enter_takes(self) -> None:
        if not (parts := self._marked):
            self.hint("")
        elif isinstance(way := self._ways.judge(self._space, parts), Finding):
            self.hint(text((_refusal(way), CAUTION)))
        else:
            paths = some_of([part.path for part in parts], 4)
            self.hint(f"Enter goes on with what is marked: {paths}, for {size_text(way.size)}.")

    def action_mark(self) -> None:
        menu = self.query_one(Menu)
        if objection := self._objections.get(key := menu.highlighted_key):
            self.complain(objection)
            return
        self._marks ^= {key}
        menu.replace_row(key, self._row(key))
        self._say_what_enter_takes()

    async def choose(self, key: str) -> None:
        parts = self._marked or [part for path, part in self._parts.items() if path == key]
        if not parts:
            self.complain("Mark a partition too.")
        elif isinstance(way := self._ways.judge(self._space, parts), Finding):
            self.complain(_refusal(way))
        else:
            take = partial(self._take, parts)
            Consent(self.app, self.session).to_partitions(self._disk, parts, take)

    def _take(self, parts: Sequence[BlockDevice]) -> None:
        take_room(self.session, self._disk, self._space, parts)
        self.app.pop_screen()
        self._then()

    def action_back(self) -> None:
        self.app.pop_screen()


def _refusal(finding: Finding) -> str:
    return finding.message.replace("partitions in target.partitions", "marked partitions")
