from screens.kit.guide import Guide
from screens.kit.text import CAUTION, GOOD, finding_text, hanging, heading, lines, text
from zinstall.model.health import HealthReport
from zinstall.model.text import printable
from zinstall.planner.health.findings import health_findings, needs_attention, verdict_text
from zinstall.planner.health.wording import sections

_TITLE = "Health"


class Checkup(Guide):
    def start(self) -> None:
        session = self.session
        self.wait(_TITLE, lambda _: session.backend.health(), self._show, session.navigator.go_home)

    def _show(self, report: HealthReport) -> None:
        findings, home = health_findings(report), self.session.navigator.go_home
        style = CAUTION if needs_attention(findings) else GOOD
        rows = [text((verdict_text(report, findings), style)), *map(finding_text, findings)]
        for title, details in sections(report):
            rows += [text(""), heading(printable(title)), *(hanging(d, "  ") for d in details)]
        self.offer(_TITLE, lines(*rows), {"Home": home, "Look again": self.start}, home)
