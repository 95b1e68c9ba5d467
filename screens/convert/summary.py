"""All the answers on one page, from which the page of each can be opened."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from textual.binding import Binding, BindingType
from textual.content import Content

from screens.convert.ashift import AshiftPage
from screens.convert.console import ConsolePage
from screens.convert.containers import ContainersPage
from screens.convert.datasets import DatasetsPage
from screens.convert.disk import DiskPage
from screens.convert.downtime import DowntimePage
from screens.convert.exclusions import ExclusionsPage
from screens.convert.filesystems import FilesystemsPage
from screens.convert.has_backup import HasBackupPage
from screens.convert.memory import MemoryPage
from screens.convert.mount_options import MountOptionsPage
from screens.convert.pool import PoolPage
from screens.convert.prerequisites import PrerequisitesPage
from screens.convert.room import RoomPage
from screens.convert.saving import offer_to_save
from screens.convert.suggestions import take_suggestions
from screens.convert.topology import TopologyPage
from screens.convert.upkeep import UpkeepPage
from screens.kit.page import MenuPage, Page
from screens.kit.passphrase import PassphrasePage
from screens.kit.text import CAUTION, STRONG, finding_text, hanging, lines, text
from screens.session import Session
from zinstall.model.finding import blockers
from zinstall.model.text import counted
from zinstall.planner.defaults import settled
from zinstall.planner.text import summary

_LABEL_WIDTH = 14
_ASKED_NEXT = "you are asked next"
_OTHER_SYSTEM = (
    "The answers were saved for another system, so those about its folders, its datasets and the "
    "final pass are not taken."
)


class _Topic(NamedTuple):
    label: str
    page: type[Page]
    words: str


class SummaryPage(MenuPage):
    HEADING = "Summary"
    KEYS = "Up/Down choose   Enter select   F2 save the answers   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f2,ctrl+s", "save")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        take_suggestions(session)
        self._plan = session.plan()
        self._topics = {topic.label: topic for topic in (*self._settings(), *self._questions())}
        self._returned_from, session.detour = session.detour, None

    def _settings(self) -> Iterator[_Topic]:
        session, plan = self.session, self._plan
        answers, disks = settled(session.machine, session.answers), session.disks
        yield _Topic("Disks", DiskPage, summary.disks_summary(answers, disks))
        if disk := session.shared_disk:
            yield _Topic("Room", RoomPage, summary.room_summary(answers, disk, plan))
        if TopologyPage.applies(session):
            yield _Topic("Topology", TopologyPage, summary.topology_summary(answers))
        yield _Topic("ashift", AshiftPage, summary.ashift_summary(answers, disks))
        yield _Topic("Pools", PoolPage, summary.pool_summary(answers))
        yield _Topic("Filesystems", FilesystemsPage, summary.filesystems_summary(answers, plan))
        yield _Topic("Left out", ExclusionsPage, summary.exclusions_summary(answers))
        yield _Topic("Memory", MemoryPage, summary.memory_summary(answers, plan))
        yield _Topic("Datasets", DatasetsPage, summary.datasets_summary(answers, plan))
        yield _Topic("Upkeep", UpkeepPage, summary.upkeep_summary(answers))
        is_running = session.machine.rescue is None
        yield _Topic("Final pass", DowntimePage, summary.final_pass_summary(answers, is_running))

    def _questions(self) -> Iterator[_Topic]:
        """Those that follow this page. A consent is shown even where nothing needs it."""
        session, answers = self.session, self.session.answers
        has_passphrase = PassphrasePage.applies(session) and session.passphrase is not None
        drops_stores = answers.source.containers == "continue"
        drops_options = answers.source.mount_options == "continue"
        packages = "none may be installed" if session.declines_packages else "may be installed"
        has_decided = answers.prerequisites.install or session.declines_packages
        has_backup = answers.target.has_backup
        backup = "you have one" if has_backup else "you have none"
        for label, page, is_given, words in (
            ("Backup", HasBackupPage, has_backup is not None, backup),
            ("Console", ConsolePage, answers.pool.console_access, "you can type there at boot"),
            ("Passphrase", PassphrasePage, has_passphrase, "given"),
            ("Containers", ContainersPage, drops_stores, "stores that ZFS hides are given up"),
            ("Mount options", MountOptionsPage, drops_options, "those that do not fit are dropped"),
            ("Packages", PrerequisitesPage, has_decided, packages),
        ):
            if is_given or page.applies(session):
                yield _Topic(label, page, words if is_given else _ASKED_NEXT)

    def words(self) -> Content:
        asked = ("remote-encryption", "packages-missing", "mount-options", "containers")
        obstacles = [f for f in blockers(self._plan.findings) if f.code not in asked]
        is_partial = self.session.saved is not None and not self.session.has_saved_answers
        caution = [text((_OTHER_SYSTEM, CAUTION))] * is_partial
        if not obstacles:
            done = "changed" if self.session.shared_disk else "erased"
            return lines(*caution, f"Choose a line to change it. Nothing is {done} yet.")
        more = f"The review shows {counted(len(obstacles) - 1, 'more obstacle')}."
        return lines(*caution, finding_text(obstacles[0]), *[more] * (len(obstacles) > 1))

    def ways(self) -> Mapping[str, Content | str]:
        rows = {label: _row(topic) for label, topic in self._topics.items()}
        return {"continue": text(("Continue with these answers", STRONG)), **rows}

    def present_way(self) -> str | None:
        return next((t.label for t in self._topics.values() if t.page is self._returned_from), None)

    async def choose(self, key: str) -> None:
        if key == "continue":
            self.go_on()
            return
        page = self._topics[key].page
        if page.applies(self.session):
            self.session.navigator.open_from_summary(page)
        else:
            self.hint("Nothing in this plan needs that answer.")

    def action_save(self) -> None:
        offer_to_save(self)


def _row(topic: _Topic) -> Content:
    first, *rest = topic.words.split("\n")
    return lines(
        hanging(first, topic.label.ljust(_LABEL_WIDTH)),
        *(hanging(row, " " * _LABEL_WIDTH) for row in rest),
    )
