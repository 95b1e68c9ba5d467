from collections.abc import Mapping

from textual.content import Content

from screens.ending import EndingPage
from screens.text import finding_text, heading, lines, text
from zinstall.model.finding import gravest_first
from zinstall.planner.wording import next_steps


class DonePage(EndingPage):
    HEADING = "Finished"

    def _steps(self) -> list[str]:
        return [f"- {step}" for step in next_steps(self.status)] if self.status else []

    def words(self) -> Content:
        private = self.status.journal.private if self.status else None
        findings = gravest_first(private.findings) if private else ()
        return lines(
            text(
                (
                    "The copy is verified, its boot chain audited, and its pools exported.",
                    "bold ansi_green",
                )
            ),
            *self.services_rows(),
            "",
            heading("What to do next"),
            *self._steps(),
            "",
            *map(finding_text, findings),
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {"quit": "Quit", **self.services_ways()}

    async def choose(self, key: str) -> None:
        if key == "services":
            await self.start_services()
        else:
            self.leave("The conversion is finished.", *self._steps())
