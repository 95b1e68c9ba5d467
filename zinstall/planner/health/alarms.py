"""Which troubles are news, and the message that tells of them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from zinstall.model.finding import Finding
from zinstall.model.text import printable, shortened

# Counts, ages and kernel names of disks change while a trouble stays the same.
_FIGURES = re.compile(r"(?<= )\d[\d.,]*[KMG]?(?=[ %])|(?<=\w)s\b")
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]+|nvme\d+n\d+)\b")


class Alarm(NamedTuple):
    subject: str
    text: str
    is_trouble: bool = True


def troubles(findings: Iterable[Finding]) -> dict[str, Finding]:
    return {_key(finding): finding for finding in findings if finding.level != "note"}


def _key(finding: Finding) -> str:
    message = finding.message if "no serial" in finding.message else _DISK.sub("", finding.message)
    return f"{finding.code} {_FIGURES.sub('', message)}"


def alarm_for(machine: str, told: Mapping[str, str], now: Mapping[str, Finding]) -> Alarm | None:
    """One message for all that has changed. `told` has the messages that were sent, by key."""
    new = [finding for key, finding in now.items() if key not in told]
    over = [f"This is no longer so: {message}" for key, message in told.items() if key not in now]
    if not new and not over:
        return None
    lasting = [f"As before: {finding.message}" for key, finding in now.items() if key in told]
    headline = new[0].message if new else "A trouble is over." if now else "All is well again."
    paragraphs = [*map(str, new), *over, *lasting, "`zinstall health` has the details."]
    return Alarm(
        subject=printable(shortened(f"zinstall on {machine}: {headline}", 160)),
        text=printable("\n\n".join(paragraphs), keep_lines=True) + "\n",
        is_trouble=bool(new),
    )


def trial_alarm(machine: str) -> Alarm:
    text = "This is a test. An alarm about a pool, a disk, a backup or the boot comes this way.\n"
    return Alarm(printable(f"zinstall on {machine}: This is a test."), text)


def login_notice(now: Mapping[str, Finding], checked: str) -> str:
    if not now:
        return ""
    rows = [f"zinstall found trouble on {checked}:", *(f"- {f.message}" for f in now.values())]
    return "\n".join(map(printable, [*rows, "`sudo zinstall health` says what to do."])) + "\n"
