"""Reads the reports of `zpool import` and `zpool status`, which have no other form in ZFS 2.1."""

import re

from zinstall.model.pools import PoolReport, Vdev

_FIELD = re.compile(
    r" {0,7}(pool|id|state|status|action|comment|see|scan|scrub|remove|expand|checkpoint|config"
    r"|errors):(?: (.*)|$)"
)
_STATES = "ONLINE|DEGRADED|FAULTED|UNAVAIL|OFFLINE|REMOVED|SUSPENDED|AVAIL|INUSE|SPLIT|UNKNOWN"
_COUNT = r"\s+([\d.]+[KMGTPE]?)"
_ROW = re.compile(rf"(\S.*?)(?:\s+({_STATES})\b(?:{_COUNT * 3})?\s*(.*))?")


def parse_reports(text: str) -> list[PoolReport]:
    pools: list[dict[str, list[str]]] = []
    lines: list[str] = []
    for line in (line.expandtabs().rstrip() for line in text.splitlines()):
        if field := _FIELD.fullmatch(line):
            if field[1] == "pool":
                pools.append({})
            lines = pools[-1].setdefault(field[1], []) if pools else []
            lines.append(field[2] or "")
        else:
            lines.append(line)
    return [_report(fields) for fields in pools]


def _report(fields: dict[str, list[str]]) -> PoolReport:
    def words(name: str) -> str:
        return " ".join(" ".join(fields.get(name, ())).split())

    return PoolReport(
        name=words("pool"),
        guid=words("id"),
        state=words("state"),
        status=words("status"),
        action=words("action"),
        scan=words("scan") or words("scrub"),
        errors=words("errors"),
        rows=_rows(fields.get("config", [])),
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
