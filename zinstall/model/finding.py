from collections.abc import Iterable
from typing import Literal

from zinstall.model.base import Frozen

Level = Literal["blocker", "warning", "note"]


class Finding(Frozen):
    level: Level
    code: str
    message: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


def blocker(code: str, message: str, advice: str) -> Finding:
    return Finding(level="blocker", code=code, message=message, advice=advice)


def warning(code: str, message: str, advice: str) -> Finding:
    return Finding(level="warning", code=code, message=message, advice=advice)


def note(code: str, message: str, advice: str = "") -> Finding:
    return Finding(level="note", code=code, message=message, advice=advice)


def blockers(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.level == "blocker"]


def gravest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda f: ("blocker", "warning", "note").index(f.level)))
