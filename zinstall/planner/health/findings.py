"""What needs attention in the pools and their disks, and what to run next."""

from collections.abc import Iterator

from zinstall.model.backup import BackupSummary, Schedule
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, gravest_first, note, warning
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.model.smart import WORN_PERCENT
from zinstall.model.text import some_of
from zinstall.planner.backup.other_data import lacking_advice
from zinstall.planner.backup.schedule import DAY, is_overdue
from zinstall.planner.health import scans
from zinstall.planner.health.boot import boot_findings
from zinstall.planner.health.faults import pool_faults, status_notes
from zinstall.planner.health.wording import (
    age_text,
    backup_age,
    destination_text,
    percent_full,
    to_run,
)

SCRUB_DAYS = 45  # Debian scrubs monthly
PAUSE_DAYS = 1
BACKUP_DAYS = 30
FULL_PERCENT = 80


def health_findings(report: HealthReport) -> tuple[Finding, ...]:
    found = [finding for pool in report.pools for finding in _pool_findings(report, pool)]
    found += [*boot_findings(report), *_backup_findings(report)]
    found += [
        warning(
            "old-in-clear",
            f"The old system is still on {disk}, where your files are not encrypted.",
            f"{to_run('zinstall', 'reclaim', disk)} overwrites it.",
        )
        for disk in report.in_clear
    ]
    return gravest_first([*found, *(f for disk in report.disks for f in _disk_findings(disk))])


def needs_attention(findings: tuple[Finding, ...]) -> bool:
    return any(finding.level != "note" for finding in findings)


def _pool_findings(report: HealthReport, pool: PoolHealth) -> Iterator[Finding]:
    name = pool.name
    if pool.trouble:
        advice = "`journalctl -k` shows whether a disk has stopped answering."
        yield warning("no-answer", f"ZFS does not say how {name} is. {pool.trouble}", advice)
    yield from pool_faults(pool, report.disks)
    if (full := percent_full(pool)) and full >= FULL_PERCENT:
        yield warning(
            "nearly-full",
            f"{name} is {full}% full, and ZFS slows down as it fills.",
            f"{to_run('zfs', 'list', '-ro', 'space', name)} shows what takes the room.",
        )
    if not pool.is_stopped and not pool.trouble:
        yield from _scrub_findings(pool, report.time)
    yield from status_notes(pool)


def _scrub_findings(pool: PoolHealth, now: float) -> Iterator[Finding]:
    name, scrub = pool.name, to_run("zpool", "scrub", pool.name)
    advice = f"{scrub} checks all of its data while it stays in use."
    if scans.is_scrubbing(pool) or scans.is_resilvering(pool):
        return
    if began := scans.start_of_paused_scrub(pool):
        level = warning if now - began > PAUSE_DAYS * DAY else note
        message = f"The scrub of {name} that began {age_text(now, began)} is paused."
        yield level("scrub-paused", message, f"{scrub} goes on with it.")
    elif last := scans.last_scrub(pool):
        if now - last > SCRUB_DAYS * DAY:
            message = f"{name} was last scrubbed {age_text(now, last)}."
            yield warning("scrub-overdue", message, advice)
    elif (since := scans.no_scrub_since(pool)) and now - since > SCRUB_DAYS * DAY:
        message = f"{name} has had no whole scrub for at least {int(now - since) // DAY} days."
        yield warning("scrub-overdue", message, advice)
    elif not pool.scan.startswith("scrub repaired"):
        yield note("no-scrub", f"No finished scrub of {name} is on record.", advice)


def _backup_findings(report: HealthReport) -> Iterator[Finding]:
    if report.backups_trouble:
        yield warning("backups-unknown", "The backups are not known.", report.backups_trouble)
    if report.backups is None:
        return
    backup = to_run("zinstall", "backup", "DISK")
    advice = (
        f"Plug in a backup disk, and {backup} brings it up to date. Any other DISK is erased first."
        if report.backups
        else f"{backup} makes one, and erases all that is on DISK."
    )
    latest = max((backup.last_backup or 0 for backup in report.backups), default=0)
    for each in report.backups:
        yield from destination_findings(each, report.schedule, report.time)
    if not latest:
        yield note("no-backup", "zinstall has made no backup of this system.", advice)
    elif report.schedule == "off" and report.time - latest > BACKUP_DAYS * DAY:
        message = f"The last backup was {age_text(report.time, latest)}."
        yield warning("backup-overdue", message, advice)
    for last in (b for b in report.backups if b.last_backup == latest and b.lacking):
        message = (
            f"The last backup, on {last.pool}, is incomplete: it lacks {some_of(last.lacking, 12)}."
        )
        yield warning("backup-incomplete", message, lacking_advice(last.included, last.lacking))


def destination_findings(
    backup: BackupSummary, schedule: Schedule, now: float
) -> Iterator[Finding]:
    place = destination_text(backup)
    again = to_run("zinstall", "backup", backup.pool if backup.over_ssh else "DISK")
    if backup.trouble:
        advice = f"{backup.trouble} {again} tries again."
        yield warning("backup-failed", f"The last backup to {place} failed.", advice)
    if is_overdue(schedule, backup.last_backup, now):
        forget = to_run("zinstall", "backup", "--forget", backup.pool)
        yield warning(
            "backup-overdue",
            f"The backup to {place} is overdue.",
            f"{backup_age(backup, now).capitalize()}. {again} makes one, and {forget} gives it up.",
        )
    if backup.has_earlier_passphrase:
        message = f"{place} still has your earlier passphrase, which a restore would ask for."
        yield note("earlier-passphrase", message, f"The next backup changes it: {again}.")


def _disk_findings(disk: Disk) -> Iterator[Finding]:
    smart = disk.smart
    if smart is None or smart.health not in ("failing", "warning"):
        return
    is_failing = smart.health == "failing"
    details = f"{to_run('smartctl', '-x', disk.path)} has the details."
    if is_failing or (smart.percent_worn or 0) >= WORN_PERCENT:
        advice = f"Make a backup and replace it. {details}"
    elif smart.protocol == "NVMe":
        advice = details  # Debian 12's smartctl cannot start a self-test on these
    else:
        advice = f"{to_run('smartctl', '-t', 'long', disk.path)} tests its whole surface."
    yield warning(
        "disk-health",
        f"{disk.path} ({disk.description}) {'is failing' if is_failing else 'shows wear'}: "
        f"{'; '.join(smart.health_notes)}.",
        advice,
    )


def verdict_text(report: HealthReport, findings: tuple[Finding, ...]) -> str:
    if not report.pools:
        return "No pool is in use on this machine."
    return "Something needs attention." if needs_attention(findings) else "All is well."
