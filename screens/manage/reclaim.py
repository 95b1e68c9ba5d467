"""Removing the old system, and giving its room to the pool."""

from collections.abc import Iterable
from functools import partial

from textual.content import Content

from screens.kit.choices import Way
from screens.kit.confirmation import ConfirmationPage
from screens.kit.consent import Consent
from screens.kit.source_passphrase import SourcePassphrasePage
from screens.kit.text import BAD, CAUTION, heading, lines, text
from screens.kit.wait import WaitPage
from screens.manage.resizing import ResizingGuide
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding
from zinstall.model.job import ReclaimJob
from zinstall.model.journal import SOURCE_PASSPHRASE
from zinstall.model.plan import Plan
from zinstall.model.text import printable
from zinstall.planner.room.reclaim import plan_reclaim
from zinstall.planner.storage.erasing import UNCOPIED, guarded, holds_old_system, leftovers_on
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.planner.text.wording import partition_lines

_TITLE = "Remove the old system"


class ReclaimGuide(ResizingGuide):
    WORKFLOW = "reclaim"

    def way(self) -> str | None:
        if self._holders():
            return f"{_TITLE}, and reclaim its room..."
        return "Move the pools into the old system's room..." if self._emptied() else None

    def _holders(self) -> list[Disk]:
        return [d for d in self.session.machine.disks if holds_old_system(d, self.session.known)]

    def _emptied(self) -> list[Disk]:
        """An abort can come after the old system has gone, and before the pools have moved."""
        machine, run_id = self.session.machine, self.session.run_id
        shared = (own for own in self.system.layout.disks if own.is_shared)
        disks = filter(None, (partitioned_disk(machine.disks, own) for own in shared))
        jobs = ((d, plan_reclaim(machine, self.system, d.path, {}, run_id).job) for d in disks)
        return [disk for disk, job in jobs if isinstance(job, ReclaimJob) and job.moves]

    def _begin(self) -> None:
        disks = self._holders() or self._emptied()
        if len(disks) == 1:
            self._look_at(disks[0])
            return
        words = text("The old system lies on several disks. It is removed from one at a time.")
        ways: dict[str, Way] = {
            printable(f"{disk.path}  {disk.description}"): partial(self._look_at, disk)
            for disk in disks
        }
        self.offer(_TITLE, words, ways, self.home)

    def _look_at(self, disk: Disk) -> None:
        session, backend = self.session, self.session.backend

        async def look(_: WaitPage) -> tuple[list[Finding], Plan]:
            findings = await backend.look_at_old_system(disk.path)
            session.known = backend.known_beside(await backend.status())
            await session.look()
            name = disk.stable_path
            return findings, await backend.plan_reclaim(session.machine, name, session.run_id)

        title = "Looking for what only the old system has"
        self.wait(title, look, lambda seen: self._judge(disk, *seen), self.home)

    def _judge(self, disk: Disk, findings: list[Finding], plan: Plan) -> None:
        if plan.job is None:
            self.trouble(str(plan.findings[0]), self.home)
        elif locked := next((f for f in findings if f.code == SOURCE_PASSPHRASE), None):
            again = partial(self._look_at, disk)
            ways: dict[str, Way] = {
                "Unlock it, and look for changes": partial(self._unlock, locked.message, again),
                "Go on without looking": partial(self._ask_for_consent, disk, plan),
                "Not now": self.home,
            }
            self.offer(_TITLE, text((locked.message, CAUTION)), ways, self.home)
        else:
            self._ask_for_consent(disk, plan)

    def _unlock(self, reason: str, again: Way) -> None:
        self.app.push_screen(SourcePassphrasePage(self.session, reason, again))

    def _ask_for_consent(self, disk: Disk, plan: Plan) -> None:
        assert plan.job
        session = self.session
        leftovers = leftovers_on(plan.job.erased_disks[0], session.known)
        plan = guarded(plan, session.known, [UNCOPIED] * bool(leftovers))
        review = partial(
            self.unlocked, plan, lambda: self.app.switch_screen(ReclaimReviewPage(session, plan))
        )
        ask = partial(Consent(self.app, session).to_leftovers, disk.path, leftovers, review)
        if leftovers:  # Esc has to lead to a page that is not waiting any more
            words = text(f"The old system on {disk.path} has data that the new one lacks.")
            self.offer(_TITLE, words, {"List that data...": ask, "Not now": self.home}, self.home)
        ask()


class ReclaimReviewPage(ConfirmationPage):
    def __init__(self, session: Session, plan: Plan) -> None:
        super().__init__(session, plan, plan.erased)
        assert isinstance(plan.job, ReclaimJob)
        self._job, (self._disk,) = plan.job, plan.erased

    def intro(self) -> Content | None:
        reclaiming, disk = self._job.reclaiming, self._disk
        if reclaiming.takes_all:
            return super().intro()
        words = (
            f"The old system on {disk.path} will be erased. The other partitions keep their data."
            if reclaiming.going
            else f"The pools move within {disk.path}, and keep their data."
        )
        return lines(text((words, BAD)), *self.disk_rows())

    def plan_rows(self) -> Iterable[Content | str]:
        if (home := self._job.home) is None:
            return ()
        return (
            "",
            heading("The new system's partitions"),
            *partition_lines(self._job.layout, [home]),
        )

    def action_back(self) -> None:
        self.session.navigator.go_home()
