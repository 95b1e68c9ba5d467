"""The pages that add a disk to a converted system."""

from collections.abc import Iterable, Sequence

from textual.content import Content

from screens.kit.confirmation import ConfirmationPage
from screens.kit.disk_list import DiskListPage
from screens.kit.passphrase import PassphrasePage
from screens.kit.text import CAUTION, heading, lines, text
from screens.session import Attaching, Session
from zinstall.model.disk import Disk
from zinstall.model.plan import Plan
from zinstall.planner.attach import attach_obstacles, holds_old_system, plan_attach
from zinstall.planner.storage.erasing import FAILING, OTHER_SYSTEM, UNCOPIED, guarded
from zinstall.planner.text.wording import partition_lines


class AttachDiskPage(DiskListPage):
    HEADING = "Choose the disk to attach"

    def _holds_old_system(self, disk: Disk) -> bool:
        return holds_old_system(disk, _attaching(self.session).system.origin)

    def obstacles(self, disk: Disk) -> list[str]:
        return attach_obstacles(self.session.machine, disk, self._holds_old_system(disk))

    def words(self) -> Content:
        return text(
            "The disk replaces one that has failed, or else becomes a mirror, which holds a full "
            "copy of the pools. Everything on it is lost."
        )

    def words_without_disk(self) -> Content:
        return text(
            ("No disk can be attached. ", CAUTION),
            "Connect one that is as large as the disks in the pools, and press R.",
        )

    def present_way(self) -> str | None:
        disk = _attaching(self.session).disk
        return disk.path if disk else None

    def row(self, disk: Disk) -> Content:
        if not self._holds_old_system(disk):
            return super().row(disk)
        caution = text(("  holds the system from before the conversion", CAUTION))
        return lines(super().row(disk), caution)

    def take(self, disks: Sequence[Disk]) -> None:
        plan = _plan(self.session, disks[0])
        if plan.layout is None:
            self.complain(str(plan.findings[0]))
        else:
            _attaching(self.session).disk = disks[0]
            self.go_on()


class AttachPassphrasePage(PassphrasePage):
    REASON = (
        "The pool is encrypted with LUKS, Linux's usual disk encryption. Type the passphrase that "
        "it has now. The new disk gets the same one."
    )
    is_new = False

    @classmethod
    def applies(cls, session: Session) -> bool:
        disk = _attaching(session).disk
        job = _plan(session, disk).job if disk else None
        return bool(job and job.needs_passphrase and not session.look_only_reason)


class AttachReviewPage(ConfirmationPage):
    def __init__(self, session: Session) -> None:
        disk = _attaching(session).disk
        assert disk
        super().__init__(session, _plan(session, disk), [disk])

    def plan_rows(self) -> Iterable[Content | str]:
        job = self.plan.job
        return ["", heading("The new disk"), *partition_lines(job.layout, job.disks)] if job else []


def _attaching(session: Session) -> Attaching:
    assert session.attaching
    return session.attaching


def _plan(session: Session, disk: Disk) -> Plan:
    """The list of disks has asked for every consent, and the review names the packages."""
    plan = plan_attach(
        session.machine,
        _attaching(session).system,
        disk.stable_path,
        session.run_id,
        install=True,
    )
    return guarded(plan, session.known, (FAILING, UNCOPIED, OTHER_SYSTEM))
