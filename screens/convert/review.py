import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from screens.convert.saving import offer_to_save
from screens.kit.confirmation import ConfirmationPage, order
from screens.kit.page import Scroller
from screens.kit.pictures import dataset_tree
from screens.kit.text import BAD, CAUTION, heading, lines, text
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.finding import blocker, blockers
from zinstall.model.progress import Progress
from zinstall.model.text import counted, printable, size_text, some_of
from zinstall.planner.boot.changes import change_lines
from zinstall.planner.checks.target import with_survey
from zinstall.planner.room.ways import named_partitions
from zinstall.planner.storage.disks import content
from zinstall.planner.storage.partitions import root_pool_room
from zinstall.planner.text.wording import downtime_text, mount_text, storage_lines, survey_text
from zinstall.planner.upkeep import upkeep_text

_SCANNING = "Scanning the files for the room that they need"
_LEAST_PASS_SECONDS = 5
_MOST_LISTED, _MOST_DATASET_ROWS = 8, 24


class ReviewPage(ConfirmationPage):
    KEYS = "PgUp/PgDn scroll   F2 save the answers   F3 all commands   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f2,ctrl+s", "save")]

    def __init__(self, session: Session) -> None:
        super().__init__(session, session.plan(), session.disks)
        self._is_scanning = bool(self.plan.layout and not session.look_only_reason)
        self._scan = f"{_SCANNING}..." if self._is_scanning else ""
        self._sizes: dict[str, int] = {}
        self._shared = shared = session.shared_disk
        self._lost = named_partitions(shared, session.answers.target) if shared else []

    def phrase(self) -> str:
        if self._shared is None:
            return super().phrase()
        change = order("change", [self._shared])
        return f"{change} {order('erase', self._lost)}" if self._lost else change

    def intro(self) -> Content | None:
        if self._shared is None:
            return super().intro()
        lost = some_of([f"{part.path} ({content(part)})" for part in self._lost], _MOST_LISTED)
        return lines(
            text((f"{self._shared.path} will be changed, not erased.", CAUTION)),
            *[text((f"Of its partitions, only {lost} will be erased.", BAD))] * bool(lost),
            *self.disk_rows(),
        )

    def on_mount(self) -> None:
        if self._is_scanning:
            self.run_worker(self._survey())

    def outlook(self) -> str:
        return self._scan

    def reason_to_wait(self) -> str | None:
        act = "change" if self._shared else "erase"
        return f"The {act} can be confirmed once the scan has ended." if self._is_scanning else None

    async def _survey(self) -> None:
        # The scan reports from another thread.
        latest: deque[Progress] = deque(maxlen=1)

        def show_count() -> None:
            if latest and self._is_scanning:
                self._scan = (
                    f"{_SCANNING}: {counted(latest[0].files, 'entry', 'entries')} so far..."
                )
                self.show_prompt()

        began, counter = time.monotonic(), self.set_interval(1, show_count)
        try:
            survey = await self.session.backend.survey(self.plan, latest.append)
        except EXPLAINABLE as error:
            failure = blocker(
                "survey-failed",
                f"The files could not be scanned: {explain(error)}",
                "To try again, go back a page and return.",
            )
            self.plan, self._scan = self.plan.but(findings=(failure, *self.plan.findings)), ""
        else:
            self.plan, self._sizes = with_survey(self.plan, survey), survey.sizes
            self._scan = (
                f"{survey_text(survey)} {self._room_and_downtime(time.monotonic() - began)}"
            )
        counter.stop()
        self._is_scanning = False
        self.show_details()
        self.show_prompt()
        self.hint("")
        if blockers(self.plan.findings):
            self.query_one(Scroller).scroll_home(animate=False)

    def _room_and_downtime(self, scan_seconds: float) -> str:
        job = self.plan.job
        assert job
        # The final pass and its check each do less than this scan did.
        downtime = (
            "The system is not running, so it is down until you start the new one."
            if job.origin.rescue
            else downtime_text(max(2 * scan_seconds, _LEAST_PASS_SECONDS), job.origin.switches)
        )
        return f"The pool holds {size_text(root_pool_room(job.layout))}.\n{downtime}"

    def plan_rows(self) -> Iterator[Content | str]:
        if layout := self.plan.layout:
            title = "Each new disk" if len(layout.disks) > 1 else "The new disk"
            title = "The new partitions" if self._shared else title
            yield lines("", heading(title), *storage_lines(layout), upkeep_text(layout.upkeep))
            tree = list(dataset_tree(layout, self._sizes))
            yield lines("", heading("Datasets"), *_first(tree, _MOST_DATASET_ROWS))
        yield lines("", heading("Filesystems"), *_first(self._filesystems(), _MOST_LISTED))
        if changes := self.plan.changes:
            yield f"\nF3 shows the {counted(len(changes), 'setting')} that will differ in the copy."

    def long_rows(self) -> Iterator[Content | str]:
        if self.plan.changes:
            yield lines("", heading("Changes in the copy"), *change_lines(self.plan.changes))
        if layout := self.plan.layout:
            yield lines("", heading("Datasets"), *dataset_tree(layout, self._sizes))
        yield lines("", heading("Filesystems"), *self._filesystems())

    def _filesystems(self) -> list[str]:
        selection = self.plan.selection
        return [
            *(mount_text(mount) for mount in selection.mounts if not mount.virtual),
            *(f"excluded {printable(path)}" for path in selection.exclude),
            *(f"skipped {printable(path)}" for path in selection.omitted),
        ]

    def action_save(self) -> None:
        offer_to_save(self)


def _first(rows: Sequence[str], most: int) -> Sequence[str]:
    if len(rows) <= most:
        return rows
    return [*rows[: most - 1], f"F3 shows {len(rows) - most + 1:,} more."]
