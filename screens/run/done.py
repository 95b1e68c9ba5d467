from collections.abc import Mapping
from functools import partial

from textual.content import Content

from screens.kit.text import CAUTION, finding_text, hanging, heading, lines, text
from screens.manage import stick
from screens.manage.first_boot import FirstBootGuide, rehearsal_ways
from screens.run.ending import EndingPage
from zinstall.model.event import Request
from zinstall.model.finding import gravest_first
from zinstall.planner.text.wording import finished_text, next_steps


class DonePage(EndingPage):
    HEADING = "Finished"

    def _steps(self) -> list[str]:
        return next_steps(self.status) if self.status else []

    def words(self) -> Content:
        private = self.status.journal.private if self.status else None
        findings = gravest_first(private.findings) if private else ()
        job = self.job
        result = (
            finished_text(self.status.journal)
            if self.status and job and job.workflow != "convert"
            else "The copy and its boot set-up are verified. Its pools are exported (closed)."
        )
        return lines(
            text((result, CAUTION if job and job.lacking else "bold ansi_green")),
            *self.services_rows(),
            "",
            heading("What to do next"),
            *(hanging(step, "- ") for step in self._steps()),
            "",
            *map(finding_text, findings),
        )

    def ways(self) -> Mapping[str, Content | str]:
        ways = {"quit": "Quit", **self.services_ways()}
        if self.session.first_boot and self.status and self.status.journal.workflow == "convert":
            journal = self.status.journal
            ways |= rehearsal_ways(journal.layout)
            if journal.firmware_entry or journal.layout.starts_from_old_grub:
                ways["trial"] = "Try the new system at the next boot, once"
            else:
                ways["check"] = "Check that the copy is still up to date"
            if self.session.sticks and not journal.origin.rescue:
                ways["stick"] = stick.WAY
        return ways

    async def choose(self, key: str) -> None:
        app, session, job = self.app, self.session, self.job

        def come_back() -> None:
            app.switch_screen(DonePage(session, self.status))

        if key == "services":
            await self.start_services()
        elif key == "stick":
            stick.StickGuide(app, session).start(come_back)
        elif key == "rehearse" and job:
            FirstBootGuide(app, session).rehearse(job.layout, come_back)
        elif key in ("trial", "check") and self.status:
            sync = partial(session.navigator.resume_run, self.status, Request(sync_again=True))
            proving = FirstBootGuide(app, session)
            (proving.try_once if key == "trial" else proving.check_copy)(sync, come_back)
        else:
            result = finished_text(self.status.journal) if self.status else ""
            self.leave(result, *(f"- {step}" for step in self._steps()))
