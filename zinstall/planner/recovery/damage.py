"""The damage that ZFS's report of a pool shows, before its import or after."""

from collections.abc import Iterator, Sequence

from zinstall.model.finding import Finding, blocker, warning
from zinstall.model.pools import PoolReport, Vdev
from zinstall.model.text import some_of

MISSING = "missing"
LOG_COST = "the last few seconds of synchronous writes before a crash"
_UNUSABLE = ("UNAVAIL", "REMOVED", "OFFLINE", "FAULTED")
_PLUG_IN = "Plug in or unlock what is missing, and check cables and power."
_COPY_FIRST = "Reading is safe. Copy what matters before you write."


def damage_findings(pool: PoolReport) -> Iterator[Finding]:
    data, logs = _data_and_logs(pool)
    verdict = pool.rows[0].note if pool.rows else ""
    opens, unusable = pool.state in ("ONLINE", "DEGRADED"), _unusable(pool, data)
    lacks_data = any(row.depth == 1 and row.state in _UNUSABLE for row in data)
    if not opens and (lacks_data or "insufficient" in verdict):
        lacking = unusable or "a device that ZFS cannot name"
        yield blocker(MISSING, f"Too much of it is missing or unreadable: {lacking}.", _PLUG_IN)
        return
    if "metadata is corrupted" in pool.status or "corrupted data" in verdict:
        yield warning(
            "damaged",
            "Its metadata is damaged, so it will probably not open as it is.",
            "Make images of the disks if you can. Trying it read-only is safe. The last resort is "
            "a rewind, which gives up the latest writes.",
        )
    if unusable and (lacks_data or pool.state == "ONLINE"):
        message = f"ZFS calls it {pool.state}, but cannot use {unusable}. Files may be unreadable."
        yield warning("unusable-members", message, f"{_PLUG_IN} {_COPY_FIRST}")
    elif unusable or (pool.state == "DEGRADED" and not _unusable(pool, logs)):
        yield warning(
            "degraded",
            f"It is degraded: {unusable or 'a device'} is missing or has failed, which leaves less "
            "or no redundancy.",
            f"{_PLUG_IN} {_COPY_FIRST}",
        )
    yield from _log_findings(pool, logs, "missing device" in verdict)
    if pool.errors and "No known data errors" not in pool.errors:
        advice = f"`zpool status -v {pool.name}` names them. {_COPY_FIRST}"
        yield warning("data-errors", "ZFS knows of damaged files in it.", advice)


def _log_findings(pool: PoolReport, logs: Sequence[Vdev], lacks_one: bool) -> Iterator[Finding]:
    unusable = _unusable(pool, logs)
    if any(row.depth == 1 and row.state in _UNUSABLE for row in logs):
        message = f"Its log device is missing: {unusable}. The data lies on the other devices."
    elif lacks_one:
        message = "A device is missing that ZFS cannot name. If that is only a log, the pool opens."
    else:
        if unusable:
            yield warning("degraded-log", f"Its log has lost {unusable}, but still works.", "")
        return
    advice = f"Reading is safe. Writing without the log gives up {LOG_COST}, so plug it in if "
    yield warning("missing-log", message, f"{advice}you can.")


def _data_and_logs(pool: PoolReport) -> tuple[list[Vdev], list[Vdev]]:
    """Special and dedup devices hold data. A pool does without its caches and spares."""
    data: list[Vdev] = []
    logs: list[Vdev] = []
    section = data
    for row in pool.rows[1:]:
        if row.depth:
            section.append(row)
        else:
            section = {"logs": logs, "cache": [], "spares": []}.get(row.name, data)
    return data, logs


def _unusable(pool: PoolReport, rows: Sequence[Vdev]) -> str:
    return some_of([row.name for row in pool.devices if row in rows and row.state in _UNUSABLE])
