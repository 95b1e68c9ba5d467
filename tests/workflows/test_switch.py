"""Preparing while everything runs, and the switch, on the pretend computer."""

import asyncio
import itertools
import time

import pytest

from steps.convert.switch import freezing
from steps.convert.switch.old_system import last_switch
from tests.support.fakes.computer import SERVICES, Crash, write_files
from tests.workflows.test_conversion import THESIS, fail
from zinstall.control.first_boot import FirstBootControl
from zinstall.engine.events import EventReader
from zinstall.engine.state import read_as
from zinstall.model.errors import Failure, Refused
from zinstall.model.event import Request
from zinstall.model.journal import Journal
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.model.switch import Switch
from zinstall.system import efi
from zinstall.system.apt import DPKG_LOCK
from zinstall.system.lock import is_locked
from zinstall.system.runner import Result

PREPARE = {"run": {"quiesce": "switch"}}
HELD = "boot/grub/zinstall-held"


@pytest.fixture
async def prepared(computer, control):
    write_files(computer.old_files, {"var/log/dpkg.log": "old"})
    end = await control.convert(**PREPARE)
    assert end.outcome == "done", end.text
    return control


def is_armed(computer):
    return any(computer.host.path(efi.VARIABLES).glob("BootNext-*"))


def set_ups(computer):
    return computer.count("update-grub")


async def sync(control):
    end = await control.go_on(sync_again=True)
    assert end.outcome == "done", end.text


async def switch(control, **request):
    end = await control.switch(**request)
    assert (end.outcome, is_armed(control.computer)) == ("done", True), end.text


def first_boot(computer):
    next(computer.host.path(efi.VARIABLES).glob("BootNext-*")).unlink()
    computer.boot_converted()
    computer.running.add("local-fs.target")
    write_files(computer.root, {"proc/cmdline": "quiet zinstall.switch=600"})
    datasets = computer.pools["rpool"].datasets | computer.pools["bpool"].datasets
    for number, (name, place) in enumerate(datasets.items(), 10):
        if place not in ("/", "none"):
            computer.other_mounts.append(f"{number} 1 0:{number} / {place} rw - zfs {name} rw")
    computer.publish()


async def test_preparing_stops_nothing_and_leaves_a_copy_that_stays_out_of_use(computer, prepared):
    assert ((await prepared.status()).state, computer.running) == ("prepared", set(SERVICES))
    assert (computer.count("systemctl", "stop"), is_armed(computer)) == (0, False)
    assert computer.copy_of(HELD).exists()
    assert computer.on_efi("EFI/debian/grubx64.efi").exists()
    with pytest.raises(Refused, match="zinstall switch"):
        await FirstBootControl(prepared).arm_trial()


@pytest.mark.parametrize("reboots", [False, True])
async def test_a_sync_keeps_the_boot_set_up(computer, prepared, reboots):
    fstab = computer.copy_of("etc/fstab").read_text()
    changes = {THESIS: "more", "etc/motd": "new", "boot/memtest": "new", "var/log/dpkg.log": "new"}
    write_files(computer.old_files, changes)
    (computer.old_files / "home/owner/scratch/junk").unlink()
    if reboots:
        computer.reboot()
    await sync(prepared)
    assert {name: computer.copy_of(name).read_text() for name in changes} == changes
    assert not computer.copy_of("home/owner/scratch/junk").exists()
    assert (set_ups(computer), computer.copy_of("etc/fstab").read_text()) == (1, fstab)
    assert computer.on_efi("EFI/debian/grubx64.efi").exists()


@pytest.mark.parametrize(
    "name",
    [
        "etc/fstab",
        "var/lib/dpkg/status",
        "var/cache/debconf/config.dat",
        "etc/initramfs-tools/conf.d/mine",
        "etc/systemd/system/srv.mount",
        "etc/motd.d/mine",  # in a folder that the set-up made
    ],
)
async def test_a_change_that_touches_the_set_up_has_it_made_again(computer, prepared, name):
    before = (computer.old_files / name).read_text() if (computer.old_files / name).exists() else ""
    write_files(computer.old_files, {name: f"{before}# later\n"})
    made_at_shutdown = []
    computer.on_shutdown = lambda: made_at_shutdown.append(set_ups(computer))
    await switch(prepared)
    assert (made_at_shutdown, set_ups(computer)) == ([2], 2)
    assert "# later" in computer.copy_of(name).read_text()


async def test_lost_loaders_or_a_lost_record_have_it_made_again(computer, prepared):
    computer.on_efi("EFI/debian/grubx64.efi").unlink()
    await sync(prepared)
    computer.copy_of("var/lib/zinstall/set-up.json").write_text("{")
    await sync(prepared)
    assert set_ups(computer) == 3


async def test_a_set_up_that_never_fits_ends_with_the_cause(computer, prepared):
    def on_command(words):
        if words[0] in ("update-grub", "zfs"):
            write_files(computer.old_files, {"etc/passwd": str(time.time())})

    computer.on_command = on_command
    end = await prepared.switch()
    assert (end.outcome, computer.count("reboot")) == ("failed", 0)
    assert "/etc/passwd has changed each time" in end.text
    assert "was cancelled" in computer.host.read("/run/motd.d/zinstall")


async def test_the_switch_has_the_last_write_and_leaves_the_source_alone(computer, prepared):
    seen = {}

    def on_shutdown():
        write_files(computer.old_files, {THESIS: "the last word"})
        seen["apt"] = is_locked(computer.host.path(DPKG_LOCK))

    def on_command(words):
        if "remount,ro" in words:
            state = computer.host.path("/var/lib/zinstall")
            seen["state"] = {p: p.stat().st_ctime_ns for p in state.rglob("*")}
            assert not is_locked(computer.host.path(DPKG_LOCK))

    computer.on_shutdown, computer.on_command = on_shutdown, on_command
    write_files(computer.root, {"dev/console": ""})
    await switch(prepared)
    assert (computer.copy_of(THESIS).read_text(), seen["apt"]) == ("the last word", True)
    assert (computer.is_read_only, set_ups(computer)) == (True, 1)
    assert seen["state"] == {path: path.stat().st_ctime_ns for path in seen["state"]}
    assert not any(pool.imported for pool in computer.pools.values())
    assert "zinstall: Final pass: 1 file" in computer.host.read("/dev/console")
    assert b"zinstall_switch=600" in computer.on_efi("zinstall/trial").read_bytes()
    assert read_as(Journal, computer.on_efi("zinstall/journal.json")).finished


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("remount,ro", "/ cannot be made read-only"),
        ("rsync", "rsync"),
        ("etc/fstab", "/etc/fstab has changed during the shutdown"),
    ],
)
async def test_a_failure_in_the_shutdown_cancels_the_switch(
    computer, prepared, monkeypatch, trouble, cause
):
    def on_shutdown():
        write_files(computer.old_files, {THESIS: "the last word"})
        if "/" in trouble:
            (computer.old_files / trouble).touch()
        fail(computer, trouble, Result(12, err="no"), times=100)

    monkeypatch.setattr(freezing, "SECONDS_TO_FREEZE", 0)
    computer.on_shutdown = on_shutdown
    await prepared.switch()
    assert (is_armed(computer), computer.is_read_only) == (False, False)
    computer.reboot()
    status = await prepared.status()
    assert status.last_switch.stage == "cancelled"
    assert cause in status.journal.current.message
    computer.on_shutdown = computer.on_command = lambda *_: None
    await switch(prepared)
    assert computer.copy_of(THESIS).read_text() == "the last word"


@pytest.mark.parametrize(
    ("word", "result", "cause"),
    [
        ("reboot", Result(1, err="Access denied"), "Access denied"),
        ("busctl", Result(0, 's "shutdown:sleep"'), "forbids a reboot"),
    ],
)
async def test_a_reboot_that_is_refused_changes_nothing(computer, prepared, word, result, cause):
    fail(computer, word, result)
    end = await prepared.switch()
    assert (end.outcome, cause in end.text, is_armed(computer)) == ("failed", True, False)
    await switch(prepared)


async def test_a_power_cut_at_any_command_of_the_shutdown_arms_nothing(computer, prepared):
    for cut in itertools.count():
        commands = itertools.count()

        def on_command(_, commands=commands, cut=cut):
            if computer.is_stopping and next(commands) == cut * 3:
                assert last_switch(computer.host).stage == "begun"
                computer.dead = True
                raise Crash

        computer.on_command = on_command
        computer.on_shutdown = lambda cut=cut: write_files(computer.old_files, {THESIS: str(cut)})
        await prepared.switch()
        if is_armed(computer):
            break
        computer.reboot()
    assert (cut > 3, computer.copy_of(THESIS).read_text()) == (True, str(cut))


async def scheduled(control, seconds):
    await control.resume(Request(sync_again=True, switch=Switch(at=time.time() + seconds)))
    reader = EventReader.from_now(control.state.events_path)
    while not any(event.kind == "scheduled" for event in reader.new_events()):
        await asyncio.sleep(0.02)


async def test_a_switch_waits_for_its_time_with_apt_free_and_can_be_called_off(computer, prepared):
    await scheduled(prepared, 3600)
    assert not is_locked(computer.host.path(DPKG_LOCK))
    await prepared.cancel_switch()
    assert (computer.count("reboot"), (await prepared.status()).running) == (0, False)
    assert last_switch(computer.host) is None
    with pytest.raises(Refused, match="No switch is waiting"):
        await prepared.cancel_switch()


async def test_an_ordinary_reboot_calls_it_off_and_the_old_system_says_so(computer, prepared):
    await scheduled(prepared, 3600)
    computer.shut_down()
    assert ((await prepared.ending()).outcome, is_armed(computer)) == ("interrupted", False)
    assert last_switch(computer.host).stage == "planned"


async def test_at_its_time_it_catches_up_once_more(computer, prepared, monkeypatch):
    real, sleep = time.time, asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(min(seconds, 0.02)))
    await scheduled(prepared, 3600)
    write_files(computer.old_files, {"var/lib/dpkg/status": "upgraded"})
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    assert ((await prepared.ending()).outcome, set_ups(computer)) == ("done", 2)
    assert is_armed(computer)


async def test_a_conversion_that_was_not_prepared_can_be_switched_to(computer, control):
    await control.convert(run={"restart_services": True})
    await switch(control)
    assert computer.copy_of("etc/systemd/system/zinstall-arrive.service").exists()


async def test_the_new_system_commits_itself_and_can_take_that_back(computer, prepared):
    await switch(prepared)
    first_boot(computer)
    proving = FirstBootControl(prepared)
    await proving.arrive()
    assert efi.boot_order(computer.host) == ["0007"]
    assert computer.pools["rpool"].properties[BOOTED_PROPERTY] == "yes"
    assert computer.on_efi("zinstall/switch").read_text() == "committed\n"
    assert ((await prepared.status()).state, computer.copy_of(HELD).exists()) == ("finished", False)
    with pytest.raises(Refused, match="converted already"):
        await prepared.switch()
    efi.put_first(computer.host, ["0007", "0001"])
    await proving.undo_commit()
    assert efi.boot_order(computer.host) == ["0001", "0007"]
    assert computer.on_efi("zinstall/switch").read_text() == "undone\n"
    assert computer.copy_of(HELD).exists()


async def test_a_new_system_without_its_mounts_gives_way(computer, prepared):
    await switch(prepared)
    first_boot(computer)
    computer.other_mounts = [line for line in computer.other_mounts if " /home " not in line]
    computer.publish()
    with pytest.raises(Failure, match="not mounted on /home"):
        await FirstBootControl(prepared).arrive()
    assert computer.on_efi("zinstall/switch").read_text().startswith("refused\nrpool/home")
    assert (efi.boot_order(computer.host), computer.copy_of(HELD).exists()) == ([], True)
    assert BOOTED_PROPERTY not in computer.pools["rpool"].properties


async def test_a_prepared_copy_that_was_booted_is_not_overwritten(computer, prepared):
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    assert ((await prepared.switch()).question.key, computer.count("reboot")) == ("booted", 0)
    await prepared.go_on(sync_again=True, overwrite_booted=True)
    assert set_ups(computer) == 2


async def test_abort_takes_everything_off_the_old_system(computer, prepared):
    assert [*computer.root.glob("etc/**/zinstall*")]
    await prepared.abort(print)
    assert not [*computer.root.glob("etc/**/zinstall*")]


async def test_a_first_boot_that_comes_late_does_not_commit(computer, prepared, monkeypatch):
    await switch(prepared)
    first_boot(computer)
    later = time.time() + 3700
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setattr(time, "clock_gettime", lambda _: 20)
    with pytest.raises(Failure, match="may be stale"):
        await FirstBootControl(prepared).arrive()
    assert (efi.boot_order(computer.host), computer.copy_of(HELD).exists()) == ([], True)


async def test_a_committed_system_never_gives_way_and_marks_its_new_disks(computer, prepared):
    await switch(prepared)
    first_boot(computer)
    await FirstBootControl(prepared).arrive()
    computer.running.remove("local-fs.target")
    assert "in use already" in await FirstBootControl(prepared).arrive()
    computer.add_disk("/dev/vde")
    assert (await prepared.attach("/dev/vde")).outcome == "done"
    assert computer.on_efi("zinstall/switch", "/dev/vde").read_text() == "committed\n"


async def test_a_refused_switch_leaves_an_ordinary_conversion_as_it_was(control, monkeypatch):
    await control.convert(run={"restart_services": True})
    monkeypatch.setattr("os.access", lambda *_: False)
    assert "variables cannot be set" in (await control.switch()).text
    status = await control.status()
    assert (status.state, status.journal.origin.switches) == ("finished", False)


async def test_a_filesystem_that_was_swapped_meanwhile_stops_the_switch(computer, prepared):
    def on_command(words):
        if words[0] == "rsync":
            computer.is_converted = True  # its root is then another filesystem
            computer.publish()

    write_files(computer.old_files, {THESIS: "more"})
    computer.on_command = on_command
    assert "mounted on / has changed" in (await prepared.switch()).text
