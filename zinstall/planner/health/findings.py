"""What needs attention in the pools and their disks, and what to run next."""

import shlex
from collections.abc import Iterator

from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, gravest_first, note, warning
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.model.pools import Vdev
from zinstall.planner.health.wording import age_text, errors_text, last_scrub, percent_full

DAY = 24 * 3600
SCRUB_DAYS = 45  # Debian scrubs monthly
BACKUP_DAYS = 30
FULL_PERCENT = 80
_SERVING = ("ONLINE", "AVAIL", "INUSE")


def health_findings(report: HealthReport) -> tuple[Finding, ...]:
    found = [finding for pool in report.pools for finding in _pool_findings(report, pool)]
    found += _backup_findings(report)
    return gravest_first([*found, *(f for disk in report.disks for f in _disk_findings(disk))])


def needs_attention(findings: tuple[Finding, ...]) -> bool:
    return any(finding.level != "note" for finding in findings)


def _run(*argv: str) -> str:
    return f"`{shlex.join(argv)}`"


def _pool_findings(report: HealthReport, pool: PoolHealth) -> Iterator[Finding]:
    name = pool.name
    if pool.state not in ("ONLINE", "DEGRADED"):
        yield warning(
            "suspended",
            f"{name} has lost too many of its disks, and has stopped all reading and writing.",
            f"Check their cables and power, then run {_run('zpool', 'clear', name)}. If that "
            "hangs, reboot.",
        )
    if pool.trouble:
        advice = "`journalctl -k` shows whether a disk has stopped answering."
        yield warning("no-answer", f"ZFS does not say how {name} is. {pool.trouble}", advice)
    if pool.errors and not pool.errors.startswith("No known"):
        yield warning(
            "data-errors",
            f"{name} has files that are damaged beyond repair.",
            f"{_run('zpool', 'status', '-v', name)} lists them. Restore them from a backup.",
        )
    for device in pool.devices:
        yield from _device_findings(report, pool, device)
    if "Mismatch between pool hostid" in pool.status:
        yield warning(
            "host-id",
            f"{name} carries another host id than this system, so a boot may refuse it.",
            "From a rescue system, `zinstall recover repair` corrects that.",
        )
    if (full := percent_full(pool)) and full >= FULL_PERCENT:
        yield warning(
            "nearly-full",
            f"{name} is {full}% full, and ZFS slows down as it fills.",
            f"{_run('zfs', 'list', '-ro', 'space', name)} shows what takes the room.",
        )
    if pool.state in ("ONLINE", "DEGRADED") and not pool.trouble:
        yield from _scrub_findings(pool, report.time)
    if "features are not enabled" in pool.status:
        advice = "That is harmless. Never run `zpool upgrade` on a pool that GRUB has to read."
        yield note("features", f"{name} does not use all features of this ZFS.", advice)


def _device_findings(report: HealthReport, pool: PoolHealth, device: Vdev) -> Iterator[Finding]:
    disk = next((d for d in report.disks if d.path == pool.holders.get(device.name)), None)
    who = f"{disk.path} ({disk.description})" if disk else device.note.partition("was ")[2]
    who = f"{who or device.name} in {pool.name}"
    replace = (
        _run("zinstall", "attach", "NEW-DISK")
        if pool.made_by_zinstall
        else _run("zpool", "replace", pool.name, device.name, "NEW-DISK")
    )
    if device.state not in (*_SERVING, "DEGRADED", ""):
        yield warning(
            "device-gone",
            f"{who} is missing, offline or has failed.",
            f"If it works, attach it and run {_run('zpool', 'online', pool.name, device.name)}. "
            f"If not, {replace} replaces it.",
        )
    elif (errors := errors_text(device)) or device.state == "DEGRADED":
        offline = f"{_run('zpool', 'offline', pool.name, device.name)} and " * pool.made_by_zinstall
        is_alone = len(pool.devices) == 1
        yield warning(
            "device-errors",
            f"{who} has had {errors or 'too many errors'}.",
            f"Check its cable, then run {_run('zpool', 'clear', pool.name)} and "
            f"{_run('zpool', 'scrub', pool.name)}. If errors come back, replace it with "
            f"{'' if is_alone else offline}{replace}.",
        )


def _scrub_findings(pool: PoolHealth, now: float) -> Iterator[Finding]:
    advice = f"{_run('zpool', 'scrub', pool.name)} checks all of its data while it stays in use."
    if (last := last_scrub(pool)) and now - last > SCRUB_DAYS * DAY:
        yield warning(
            "scrub-overdue", f"{pool.name} was last scrubbed {age_text(now, last)}.", advice
        )
    elif not pool.scan.startswith(("scrub repaired", "scrub completed")) and (
        "in progress" not in pool.scan
    ):
        yield note("no-scrub", f"No finished scrub of {pool.name} is on record.", advice)


def _backup_findings(report: HealthReport) -> Iterator[Finding]:
    if report.backups is None:
        return
    advice = f"{_run('zinstall', 'backup', 'DISK')} makes one."
    latest = max((backup.last_backup or 0 for backup in report.backups), default=0)
    if not latest:
        yield note("no-backup", "zinstall has made no backup of this system.", advice)
    elif report.time - latest > BACKUP_DAYS * DAY:
        message = f"The last backup was {age_text(report.time, latest)}."
        yield warning("backup-overdue", message, advice)


def _disk_findings(disk: Disk) -> Iterator[Finding]:
    if disk.smart and disk.smart.health in ("failing", "warning"):
        is_failing = disk.smart.health == "failing"
        yield warning(
            "disk-health",
            f"{disk.path} ({disk.description}) {'is failing' if is_failing else 'shows wear'}: "
            f"{'; '.join(disk.smart.health_notes)}.",
            f"Make a backup and replace it. {_run('smartctl', '-x', disk.path)} has the details."
            if is_failing
            else f"{_run('smartctl', '-t', 'long', disk.path)} tests its whole surface.",
        )


def verdict_text(report: HealthReport, findings: tuple[Finding, ...]) -> str:
    if not report.pools:
        return "No pool is in use on this machine."
    return "Something needs attention." if needs_attention(findings) else "All is well."
