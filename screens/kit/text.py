"""Building what is shown. Outside text is never read as markup, nor passed on as escapes."""

import textwrap

from textual.content import Content

from zinstall.model.finding import Finding
from zinstall.model.job import Job
from zinstall.model.text import printable
from zinstall.planner.text.wording import RUN_WORDS

# The Linux console's plain yellow is brown.
GOOD, CAUTION, BAD, STRONG = "ansi_green", "bold ansi_yellow", "bold ansi_red", "bold"
_NARROWEST = 72
_LEVELS = {
    "blocker": ("Stop: ", BAD),
    "warning": ("Warning: ", CAUTION),
    "note": ("Note: ", STRONG),
}


def text(*parts: str | tuple[str, str]) -> Content:
    """Parts are plain strings, or a string with its style."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Content.assemble(
        *((printable(words, keep_lines=True), style) for words, style in styled)
    )


def lines(*rows: Content | str) -> Content:
    return Content("\n").join(text(row) if isinstance(row, str) else row for row in rows)


def hanging(words: str, lead: str, style: str = "") -> Content:
    """Wrapped beforehand, since Textual starts a wrapped line at the margin."""
    rows = textwrap.wrap(words, _NARROWEST - len(lead), break_on_hyphens=False)
    return text((lead + f"\n{' ' * len(lead)}".join(rows), style))


def heading(words: str) -> Content:
    return text((words, "bold ansi_cyan"))


def run_noun(job: Job | None) -> str:
    return RUN_WORDS[job.workflow if job else "convert"].noun


def finding_text(finding: Finding) -> Content:
    return text(_LEVELS[finding.level], str(finding))
