"""The way through a conversion's pages, with the summary as its hub."""

from screens.convert.console import ConsolePage
from screens.convert.containers import ContainersPage
from screens.convert.disk import DiskPage
from screens.convert.filesystems import UnopenedFilesystemsPage
from screens.convert.has_backup import HasBackupPage
from screens.convert.mount_options import MountOptionsPage
from screens.convert.prerequisites import PrerequisitesPage
from screens.convert.review import ReviewPage
from screens.convert.room import RoomPage
from screens.convert.summary import SummaryPage
from screens.convert.systems import ChosenSystemPage, SystemsPage
from screens.convert.topology import TopologyPage
from screens.kit.page import Page
from screens.kit.passphrase import PassphrasePage
from screens.session import Session

Pages = tuple[type[Page], ...]

_BEFORE_THE_SUMMARY: Pages = (
    SystemsPage,
    ChosenSystemPage,
    DiskPage,
    RoomPage,
    TopologyPage,
    UnopenedFilesystemsPage,
)
# Whether these are needed depends on what was chosen on the summary.
_AFTER_THE_SUMMARY: Pages = (
    HasBackupPage,
    ConsolePage,
    PassphrasePage,
    ContainersPage,
    MountOptionsPage,
    PrerequisitesPage,
    ReviewPage,
)
CONVERT_PAGES: Pages = (*_BEFORE_THE_SUMMARY, SummaryPage, *_AFTER_THE_SUMMARY)


def redirected(
    session: Session, current: type | None, step: int, in_order: type[Page] | None
) -> type[Page] | None:
    """The page to turn to, which is not always the next in order."""
    if session.detour and current is DiskPage and step > 0 and TopologyPage.applies(session):
        return TopologyPage
    is_chosen = in_order is DiskPage and step > 0 and session.has_saved_disks
    is_retreat = step < 0 and current in _AFTER_THE_SUMMARY
    if not (session.detour or is_chosen or is_retreat or in_order is SummaryPage):
        return in_order
    if session.disks:
        return SummaryPage
    session.detour = None  # a disk has gone, and there is no summary without one
    return DiskPage
