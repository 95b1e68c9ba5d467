"""Backups that the timer makes, with nobody there."""

import time

import pytest
from pydantic import SecretStr

from steps.backup.vault import VAULT
from steps.boot.timers import BACKUP_TIMER as TIMER
from steps.boot.timers import SCHEDULED
from tests.support.fakes.far import ADDRESS, AWAY
from tests.workflows.test_backup import DISK, HOME, KEY, converted
from tests.workflows.test_far_backup import HOME as FAR_HOME
from tests.workflows.test_far_backup import reach
from zinstall.control.schedule import serve_due, set_schedule
from zinstall.model.errors import BadInput, Refused
from zinstall.planner.backup.schedule import DAY, OVERDUE_DAYS
from zinstall.system.runner import Result

__all__ = ["reach"]


@pytest.fixture(autouse=True)
def wait(monkeypatch):
    now = [1_750_248_000]
    monkeypatch.setattr(time, "time", lambda: now[-1])
    monkeypatch.setattr("zinstall.engine.events.POLL_SECONDS", 0.01)
    return lambda days: now.append(now[-1] + days * DAY)


async def schedule(backups, period="daily", key=KEY):
    await set_schedule(backups, period, lambda: key, print)


async def scheduled(computer, encryption="none"):
    zfs, backups = await converted(computer, encryption)
    assert (await backups.back_up(DISK, passphrase=KEY)).outcome == "done"
    await schedule(backups)
    return zfs, backups


def trouble(backups):
    return backups.replicas()[0].trouble


async def test_the_timer_makes_one_backup_a_period_until_it_is_off(computer, control, wait):
    zfs, backups = await scheduled(computer)
    flag = computer.host.path(SCHEDULED)
    assert (TIMER in computer.running, flag.exists()) == (True, True)
    for days, count in [(0, 1), (3, 2), (0, 2), (1, 3)]:
        wait(days)
        assert (await serve_due(backups, print), len(zfs.names(HOME))) == (True, count)
    await schedule(backups, "off")
    wait(30)
    assert (await serve_due(backups, print), len(zfs.names(HOME))) == (True, 3)
    assert (TIMER in computer.running, flag.exists()) == (False, False)


async def test_there_is_no_schedule_without_a_destination(computer, control):
    _, backups = await converted(computer)
    with pytest.raises(Refused, match="no destination"):
        await schedule(backups)
    assert TIMER not in computer.running


async def test_an_absent_disk_is_no_failure_until_it_is_overdue(computer, control, wait):
    _, backups = await scheduled(computer)
    computer.unplug(computer.spares[0])
    computer.add_disk(DISK, serial="A STRANGER")
    wait(OVERDUE_DAYS["daily"])
    assert await serve_due(backups, print)
    wait(1)
    assert not await serve_due(backups, print)
    assert (trouble(backups), computer.count("--zap-all", DISK)) == ("", 1)


async def test_a_disk_is_served_when_it_is_plugged_in(computer, control, wait):
    zfs, backups = await scheduled(computer)
    own = computer.spares[0]["children"][-1]["partuuid"]
    for days, partition, count in [(0, own, 1), (0.01, "another", 1), (0, own, 2)]:
        wait(days)
        assert (await serve_due(backups, print, partition), len(zfs.names(HOME))) == (True, count)


async def test_a_failure_is_on_record_until_a_backup_works(computer, control, wait):
    _, backups = await scheduled(computer)
    wait(1)
    computer.on_command = lambda argv: Result(1, err="I/O error") if "receive" in argv else None
    assert not await serve_due(backups, print)
    assert ("I/O error" in trouble(backups), computer.pools["rpool-backup"].imported) == (
        True,
        False,
    )
    computer.on_command = lambda argv: None
    assert (await serve_due(backups, print), trouble(backups)) == (True, "")


async def test_a_question_that_nobody_saw_cannot_be_answered(computer, control, wait):
    zfs, backups = await scheduled(computer)
    zfs.stored[HOME].written = 4096
    wait(1)
    assert not await serve_due(backups, print)
    assert "would discard" in trouble(backups)
    with pytest.raises(Refused, match="aborted"):
        await backups.go_on(answer="discard")
    assert (await backups.back_up(DISK, answer="discard")).outcome == "waiting"
    assert zfs.stored[HOME].written


async def test_the_passphrase_of_a_disk_in_luks_is_kept_only_for_the_timer(computer, control, wait):
    zfs, backups = await converted(computer, "luks")
    await backups.back_up(DISK, passphrase=KEY)
    with pytest.raises(BadInput, match="not this system's"):
        await schedule(backups, key=SecretStr("a slip of the hand"))
    assert (await backups.has_kept_passphrase(), TIMER in computer.running) == (False, False)
    await schedule(backups)
    wait(1)
    assert (await serve_due(backups, print), len(zfs.names(HOME))) == (True, 2)
    assert [(name, zfs.names(name)) for name in zfs.stored if VAULT in name] == [
        (f"rpool/{VAULT}", [])
    ]
    await schedule(backups, "off")
    assert not await backups.has_kept_passphrase()


async def test_a_machine_that_goes_away_is_no_failure_but_a_new_host_key_is(reach, wait):
    _, far, backups = await reach()
    await backups.back_up_over_ssh(ADDRESS)
    await schedule(backups)
    wait(1)
    far.cuts_at = FAR_HOME
    for _ in range(2):
        assert (await serve_due(backups, print), trouble(backups), far.complaint) == (
            True,
            "",
            AWAY,
        )
    far.complaint = "WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED!"
    assert not await serve_due(backups, print)
    assert "host key of nas.invalid has changed" in trouble(backups)
    far.complaint = ""
    assert (await serve_due(backups, print), trouble(backups), far.is_connected) == (
        True,
        "",
        False,
    )
    assert backups.replicas()[0].last_backup >= time.time()
