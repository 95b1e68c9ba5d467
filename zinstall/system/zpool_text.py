"""Reads the reports of `zpool import` and `zpool status`, which have no other form in ZFS 2.1."""

import re

from zinstall.model.pools import PoolReport, Vdev

_FIELD = re.compile(
    r" {0,7}(pool|id|state|status|action|comment|see|scan|scrub|scan warning|remove|expand"
    r"|checkpoint|config|errors):(?: (.*)|$)"
)
_STATES = "ONLINE|DEGRADED|FAULTED|UNAVAIL|OFFLINE|REMOVED|SUSPENDED|AVAIL|INUSE|SPLIT|UNKNOWN"
_COUNT = r"\s+([\d.]+[KMGTPE]?)"
_ROW = re.compile(rf"(\S.*?)(?:\s+({_STATES})\b(?:{_COUNT * 3})?\s*(.*))?")
# Names and lines. A name can recur: a scrub and each sequential resilver have a "scan" apiece.
_Fields = list[tuple[str, list[str]]]


def parse_reports(text: str) -> list[PoolReport]:
    pools: list[_Fields] = []
    lines: list[str] = []
    for line in (line.expandtabs().rstrip() for line in text.splitlines()):
        if field := _FIELD.fullmatch(line):
            if field[1] == "pool":
                pools.append([])
            lines = [field[2] or ""]
            if pools:
                pools[-1].append((field[1], lines))
        else:
            lines.append(line)
    return [_report(fields) for fields in pools]


def _report(fields: _Fields) -> PoolReport:
    def words(*names: str) -> str:
        return "\n".join(" ".join(" ".join(text).split()) for name, text in fields if name in names)

    return PoolReport(
        name=words("pool"),
        guid=words("id"),
        state=words("state"),
        status=words("status"),
        action=words("action"),
        scan=words("scrub", "scan"),
        errors=words("errors"),
        rows=_rows(dict(fields).get("config", [])),
    )


def _rows(lines: list[str]) -> tuple[Vdev, ...]:
    # Prose can follow the table, after a blank line.
    table = "\n".join(lines).strip("\n").partition("\n\n")[0].splitlines()
    table = [line for line in table if line.split()[:2] != ["NAME", "STATE"]]
    indents = [len(line) - len(line.lstrip()) for line in table]
    matches = (_ROW.fullmatch(line.strip()) for line in table)
    return tuple(
        Vdev(
            name=row[1],
            depth=(indent - indents[0]) // 2,
            state=row[2] or "",
            errors=tuple(filter(None, row.group(3, 4, 5))),
            note=row[6] or "",
        )
        for indent, row in zip(indents, matches, strict=True)
        if row
    )
