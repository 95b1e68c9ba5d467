import time
from collections import deque
from collections.abc import Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from screens.kit.confirmation import ConfirmationPage
from screens.kit.pictures import dataset_tree
from screens.kit.prompt import Prompt
from screens.kit.text import GOOD, heading, lines, text
from screens.session import Session
from zinstall.model.errors import EXPLAINABLE, explain
from zinstall.model.event import Progress
from zinstall.model.finding import blocker
from zinstall.model.text import counted, printable
from zinstall.planner.boot.changes import change_lines
from zinstall.planner.checks.target import with_survey
from zinstall.planner.text.wording import downtime_text, mount_text, storage_lines, survey_text
from zinstall.planner.upkeep import upkeep_text

_SCANNING = "Scanning the files for the room that they need"
_LEAST_PASS_SECONDS = 5


class ReviewPage(ConfirmationPage):
    KEYS = "Up/Down, PgUp/PgDn scroll   F2 save the answers   Esc back"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f2,ctrl+s", "save")]

    def __init__(self, session: Session) -> None:
        super().__init__(session, session.plan(), session.disks)
        scans = self.plan.layout and not session.look_only_reason
        self._scan = f"{_SCANNING}..." if scans else ""
        self._saved_as = ""
        self._sizes: dict[str, int] = {}

    def on_mount(self) -> None:
        if self._scan:
            self.run_worker(self._survey())

    async def _survey(self) -> None:
        # The scan reports from another thread.
        latest: deque[Progress] = deque(maxlen=1)

        def show_count() -> None:
            if latest:
                self._scan = (
                    f"{_SCANNING}: {counted(latest[0].files, 'entry', 'entries')} so far..."
                )
                self.show_details()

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
            self.plan, self._scan = with_survey(self.plan, survey), survey_text(survey)
            self._sizes = survey.sizes
            if not self.session.machine.rescue:
                # The final pass and its check together do less than this scan did.
                seconds = max(time.monotonic() - began, _LEAST_PASS_SECONDS)
                self._scan += f"\n{downtime_text(seconds)}"
        counter.stop()
        self.show_details()

    def plan_rows(self) -> Iterator[Content | str]:
        layout, selection = self.plan.layout, self.plan.selection
        if self._scan:
            yield self._scan
        if layout:
            title = "Each new disk" if len(layout.disks) > 1 else "The new disk"
            yield lines("", heading(title), *storage_lines(layout), upkeep_text(layout.upkeep))
            yield lines("", heading("Datasets"), *dataset_tree(layout, self._sizes))
        yield lines("", heading("Filesystems"))
        yield from (mount_text(mount) for mount in selection.mounts if not mount.virtual)
        yield from (f"skipped {printable(path)}" for path in selection.omitted)
        yield from (f"excluded {printable(path)}" for path in selection.exclude)
        if self.plan.changes:
            yield lines("", heading("Changes in the copy"), *change_lines(self.plan.changes))

    def action_save(self) -> None:
        words = text(
            "`zinstall convert --config FILE` repeats these answers unattended. "
            "The passphrase is not saved."
        )

        def saved() -> None:
            self.hint(text((f"Saved as {self._saved_as}.", GOOD)))

        self.app.push_screen(
            Prompt(
                self.session,
                "Save the answers",
                words,
                "Save as",
                self._save,
                saved,
                "zinstall.toml",
            )
        )

    def _save(self, path: str) -> str | None:
        try:
            self.session.backend.save_answers(self.session.answers, path)
        except EXPLAINABLE as error:
            return explain(error)
        self._saved_as = path
        return None
