"""The owner hears of each change once."""

import os

import pytest

from tests.support.machines import disk
from tests.unit.test_health import MIRROR, NOW, mirror_report
from zinstall.control.alarms import OWNERS_COMMAND, send_test, tell_of_changes
from zinstall.model.backup import BackupSummary
from zinstall.model.finding import warning
from zinstall.model.health import HealthReport
from zinstall.model.paths import ALARM_NOTICE, STATE_FOLDER
from zinstall.planner.health.alarms import troubles
from zinstall.planner.health.findings import DAY, health_findings
from zinstall.system.host import Host
from zinstall.system.runner import Result, Runner
from zinstall.system.zpool_text import parse_reports

CHANNELS = ["systemd-cat", "sendmail", "env"]
NAS = BackupSummary(pool="nas:tank/b", disk="nas", over_ssh=True, last_backup=int(NOW))
DISK = BackupSummary(pool="rpool-backup", disk="Example SSD", last_backup=int(NOW))


def erring(first="0", second="0", **changes):
    text = MIRROR.replace("1.2K", second).replace("0\n\t    /dev/sdb4", f"{first}\n\t    /dev/sdb4")
    report = mirror_report()
    pool = report.pools[0].but(rows=parse_reports(text)[0].rows)
    return report.but(pools=(pool,), **changes)


def backed_up(*backups, days=0, schedule="daily"):
    return HealthReport(time=NOW + days * DAY, backups=backups, schedule=schedule)


def keys(report):
    return [*troubles(health_findings(report))]


class Equipped(Host):
    def has_program(self, name):
        return True


class Owner(Runner):
    def __init__(self, root):
        super().__init__()
        self.host, self.broken, self.heard, self.failures = Equipped(self, root), (), {}, []
        self.host.path(OWNERS_COMMAND).parent.mkdir(parents=True)
        self.host.path(OWNERS_COMMAND).touch()

    async def _execute(self, command, stdin, *_):
        if command.argv[0] in self.broken:
            return Result(75, err="try later")
        self.heard[command.argv[0]] = stdin.decode()
        return Result(0)

    async def hears(self, report, *more):
        self.heard = {}
        self.failures = await tell_of_changes(self.host, report, (*health_findings(report), *more))
        return self.heard


@pytest.fixture
def owner(scratch, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return Owner(scratch)


async def test_a_trouble_is_told_when_it_begins_when_it_ends_and_when_it_is_back(owner):
    assert not await owner.hears(erring())
    for _ in range(2):
        assert [*await owner.hears(erring("3"))] == CHANNELS
        assert "3 checksum errors" in owner.heard["env"]
        assert not await owner.hears(erring("1.2K"))
        assert "1.2K checksum errors" in owner.host.read(ALARM_NOTICE)
        assert "All is well again" in (await owner.hears(erring()))["sendmail"]
        assert not await owner.hears(erring())
        assert not owner.host.read(ALARM_NOTICE)


async def test_a_second_disk_is_a_second_trouble(owner):
    await owner.hears(erring("3"))
    news, earlier, _ = (await owner.hears(erring("3", "3")))["env"].split("\n\n")
    assert news.startswith("/dev/sdb")
    assert earlier.startswith("As before: /dev/sda")


def test_two_like_disks_without_serial_numbers_are_two_troubles():
    disks = tuple(disk(path, serial=None) for path in ("/dev/sda", "/dev/sdb"))
    assert len(keys(erring("3", "3", disks=disks))) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (erring("1"), erring("12M")),
        (erring(time=NOW + 50 * DAY), erring(time=NOW + 900 * DAY)),
        (backed_up(NAS, days=8), backed_up(NAS, days=900)),
        (backed_up(NAS, days=31, schedule="off"), backed_up(NAS, days=900, schedule="off")),
        (backed_up(NAS.but(trouble="It is full.")), backed_up(NAS.but(trouble="It broke off."))),
    ],
)
def test_growing_counts_and_ages_are_no_change(before, after):
    assert keys(before) == keys(after) != []


def test_a_new_kernel_name_for_the_same_disk_is_no_change():
    pool = erring("3").pools[0].but(holders={"/dev/sda4": "/dev/sdq"})
    renamed = erring().but(pools=(pool,), disks=(disk("/dev/sdq", serial="SDA"),))
    assert keys(renamed) == keys(erring("3"))


async def test_only_the_channel_that_failed_is_tried_again(owner):
    owner.broken = ["sendmail"]
    assert [*await owner.hears(erring("3"))] == ["systemd-cat", "env"]
    assert "mail to root" in owner.failures[0]
    assert "try later" in owner.failures[0]
    owner.broken = ()
    assert ([*await owner.hears(erring("3"))], owner.failures) == (["sendmail"], [])
    assert not await owner.hears(erring("3"))


async def test_a_boot_that_was_not_audited_is_neither_mended_nor_news(owner):
    fault, audited = warning("boot", "The next boot may fail.", ""), erring(boot_faults=())
    assert await owner.hears(audited, fault)
    assert not await owner.hears(erring())
    assert not await owner.hears(audited, fault)
    assert "no longer so" in (await owner.hears(audited))["env"]


async def test_a_damaged_record_silences_nothing(owner):
    await owner.hears(erring("3"))
    owner.host.path(f"{STATE_FOLDER}/alarms.json").write_text("{")
    assert [*await owner.hears(erring("3"))] == CHANNELS


async def test_a_test_alarm_says_which_channels_work(owner):
    owner.broken = ["env"]
    outcomes = await send_test(owner.host)
    assert [name for name, trouble in outcomes.items() if trouble] == [OWNERS_COMMAND]
    assert "This is a test" in owner.heard["sendmail"]


@pytest.mark.parametrize(
    ("report", "level", "code", "words"),
    [
        (backed_up(NAS, days=8), "warning", "backup-overdue", "backup --forget nas:tank/b"),
        (
            backed_up(NAS, DISK.but(last_backup=int(NOW - 8 * DAY))),
            *("warning", "backup-overdue", "rpool-backup on Example SSD"),
        ),
        (backed_up(NAS.but(trouble="It is full.")), "warning", "backup-failed", "It is full."),
        (backed_up(DISK.but(has_earlier_passphrase=True)), "note", "earlier-passphrase", "DISK"),
    ],
)
def test_each_destination_has_its_own_findings(report, level, code, words):
    (finding,) = health_findings(report)
    assert (finding.level, finding.code, bool(keys(report))) == (level, code, level != "note")
    assert words in str(finding)


def test_a_destination_that_is_away_is_no_trouble_until_it_is_overdue():
    assert not health_findings(backed_up(NAS, DISK, days=6))
    assert len(keys(backed_up(NAS, DISK, days=8))) == 2
