"""The figures on pools and disks, shared by the wizard and the plain command."""

import shlex
from collections.abc import Iterator

from zinstall.model.backup import BackupSummary
from zinstall.model.disk import Disk
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.model.pools import Vdev
from zinstall.model.text import counted, printable, size_text, some_of
from zinstall.planner.health.scans import last_scrub

_ERROR_KINDS = ("read", "write", "checksum")


def to_run(*argv: str) -> str:
    return f"`{shlex.join(argv)}`"


def errors_text(device: Vdev) -> str:
    counts = zip(device.errors, _ERROR_KINDS, strict=False)
    listed = ", ".join(f"{count} {kind}" for count, kind in counts if count != "0")
    return f"{listed} errors" if listed else ""


def percent_full(pool: PoolHealth) -> int | None:
    if pool.used is None or pool.available is None:
        return None
    return 100 * pool.used // max(pool.used + pool.available, 1)


def age_text(now: float, then: float) -> str:
    hours = int(max(now - then, 0) // 3600)
    if hours < 1:
        return "within the last hour"
    return f"{counted(hours, 'hour') if hours < 48 else counted(hours // 24, 'day')} ago"


def pool_lines(pool: PoolHealth, now: float) -> Iterator[str]:
    if pool.available is not None:
        yield f"{size_text(pool.available)} free, {percent_full(pool)}% full"
    if last := last_scrub(pool):
        yield f"last scrub: {age_text(now, last)}"
    elif pool.rows:
        yield f"last scrub or resilver: {'; '.join(pool.scan.splitlines()) or 'none'}"
    if pool.latest_snapshot_time:
        yield f"latest snapshot: {pool.latest_snapshot}, {age_text(now, pool.latest_snapshot_time)}"
    for device in (device for device in pool.devices if device.state):
        name = pool.holders.get(device.name, device.name)
        yield f"{name}: {device.state.lower()}, {errors_text(device) or 'no errors'}"


def disk_lines(disk: Disk) -> Iterator[str]:
    smart = disk.smart
    if smart is None:
        return
    figures = (
        smart.hours is not None and f"{counted(smart.hours, 'hour')} of use",
        smart.bytes_written is not None and f"{size_text(smart.bytes_written)} written",
        smart.percent_worn is not None and f"{smart.percent_worn}% worn",
        smart.reallocated is not None and counted(smart.reallocated, "reallocated sector"),
        smart.media_errors is not None and counted(smart.media_errors, "media error"),
    )
    yield f"health {smart.health}{f': {smart.error}' if smart.error else ''}"
    if known := [figure for figure in figures if figure]:
        yield ", ".join(known)


def backup_age(backup: BackupSummary, now: float) -> str:
    last = backup.last_backup
    if not last:
        return "no backup has finished"
    gaps = f", incomplete without {some_of(backup.lacking)}" if backup.lacking else ""
    return f"last backup {age_text(now, last)}{gaps}"


def destination_text(backup: BackupSummary) -> str:
    return backup.pool if backup.over_ssh else f"{backup.pool} on {backup.disk}"


def backup_text(backup: BackupSummary, now: float) -> str:
    return printable(f"{destination_text(backup)}: {backup_age(backup, now)}")


def sections(report: HealthReport) -> Iterator[tuple[str, list[str]]]:
    """A heading and its lines, for each pool and then each disk."""
    for pool in report.pools:
        yield f"{pool.name}: {pool.state.lower()}", list(pool_lines(pool, report.time))
    for disk in report.disks:
        yield f"{disk.path}: {disk.description}", list(disk_lines(disk))
    if report.backups:
        yield "Backups", [backup_text(backup, report.time) for backup in report.backups]
