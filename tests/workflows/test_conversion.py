"""The conversion's decisions and refusals, on the pretend computer."""

import shutil
from collections import Counter

import pytest

from tests.support.fakes.computer import SERVICES, write_files
from zinstall.engine.events import EventReader
from zinstall.model.errors import Refused
from zinstall.system.lock import is_locked
from zinstall.system.runner import Result

SECRET = "tangerine dream 47"
THESIS = "home/owner/thesis.txt"


def fail(computer, word, result, times=1):
    left = [times]

    def on_command(words):
        if word in words and left[0]:
            left[0] -= 1
            return result
        return None

    computer.on_command = on_command


def unreadable(computer, name=THESIS):
    """For the root's rsync, which need not be the first to start."""
    path = computer.host.path(f"/run/zinstall/source/0/{name}")
    line = f'rsync: [sender] read errors mapping "{path}": Input/output error (5)\n'
    return f"{computer.host.path('/run/zinstall/target')}/", Result(23, err=line)


async def test_a_pause_releases_the_target(computer, control):
    assert (await control.convert(until="copy")).outcome == "paused"
    assert (await control.status()).state == "paused"
    assert not any(pool.imported for pool in computer.pools.values())
    assert computer.running == set(SERVICES)
    with pytest.raises(Refused, match="unfinished"):
        await control.refuse_second_run()


async def test_every_command_is_logged(computer, control):
    await control.convert(until="pools")
    events = list(EventReader(control.state.events_path).new_events())
    ended = [
        event for event in events if event.kind == "exit" and event.argv[:2] == ("zpool", "create")
    ]
    assert [(event.node, event.status, event.seconds >= 0) for event in ended] == [
        ("pools", 0, True)
    ] * 2
    assert control.state.journal_path.stat().st_mode & 0o777 == 0o600


async def test_without_a_module_no_disk_is_touched(computer, control):
    shutil.rmtree(computer.root / "sys/module/zfs")
    end = await control.convert()
    assert (end.outcome, computer.count("wipefs"), computer.count("sgdisk")) == ("refused", 0, 0)
    assert "module does not load" in end.text
    await control.refuse_second_run()


async def test_the_scan_refuses_a_disk_that_is_too_small(computer, control, monkeypatch):
    monkeypatch.setattr("zinstall.transfer.survey._BYTES_PER_ENTRY", 2**30)
    end = await control.convert()
    assert (end.outcome, computer.count("wipefs")) == ("refused", 0)
    assert "too small" in end.text


@pytest.mark.parametrize(
    ("until", "change", "cause"),
    [
        ("prerequisites", {"serial": "OTHER"}, "swapped for another"),
        (
            "prerequisites",
            {"fstype": "ext4", "uuid": "filled-since"},
            "no longer holds what you agreed",
        ),
        ("prerequisites", {"mountpoints": ["/mnt"]}, "no longer free"),
        ("copy", {"children": []}, "swapped for another"),
    ],
)
async def test_a_changed_disk_is_refused(computer, control, until, change, cause):
    await control.convert(until=until)
    computer.target |= change
    wipes = computer.count("wipefs")
    end = await control.go_on()
    assert (end.outcome, computer.count("wipefs")) == ("refused", wipes)
    assert cause in end.text


async def test_the_passphrase_is_needed_checked_and_never_kept(computer, control):
    await control.convert(until="datasets", passphrase=SECRET, pool={"encryption": "native"})
    for attempt in (None, "not the right one"):
        end = await control.go_on(passphrase=attempt)
        assert (end.outcome, end.question.key) == ("refused", "passphrase")

    def bug(words):
        if "update-grub" in words:
            raise KeyError(computer.pools["rpool"].passphrase)

    computer.on_command = bug
    assert "bug in zinstall" in (await control.go_on(passphrase=SECRET)).text
    computer.on_command = lambda words: None
    assert (await control.go_on(passphrase=SECRET)).outcome == "done"
    files = [path for path in computer.folder.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in repr(computer.history)


async def test_apts_lock_is_held_from_the_final_pass_on(computer, control):
    held = {}

    def watch(words):
        held.setdefault(
            control.state.load().current.name,
            is_locked(computer.host.path("/var/lib/dpkg/lock-frontend")),
        )

    await control.convert(until="copy")
    computer.on_command = watch
    await control.go_on()
    assert [node for node, locked in held.items() if locked] == [
        "final-copy",
        "verify",
        "boot",
        "audit",
        "snapshot",
        "export",
    ]


@pytest.mark.parametrize(("policy", "outcome"), [("ask", "waiting"), ("continue", "paused")])
async def test_a_running_container_is_named(computer, control, policy, outcome):
    write_files(computer.root, {"proc/4000001/cgroup": "0::/user@1000.service/docker-abc.scope\n"})
    end = await control.convert(until="quiesce", run={"writers": policy})
    assert end.outcome == outcome
    if policy == "ask":
        assert "docker-abc.scope" in end.question.details[0]
        await control.go_on(answer="continue", until="quiesce")
    assert "docker-abc.scope" in control.state.load().private.findings[-1].message


async def test_a_failed_audit_takes_the_loaders_off(computer, control):
    await control.convert(until="boot")
    computer.copy_of("etc/hostid").write_text("wxyz")
    end = await control.go_on()
    assert end.outcome == "failed"
    assert "host id" in end.text
    assert not computer.on_efi("EFI").exists()
    assert (await control.status()).services_stopped
    assert (await control.go_on()).outcome == "done"


async def test_a_step_lists_the_disks_once_and_again_only_before_a_late_write(control):
    await control.convert()
    commands = [
        e for e in EventReader(control.state.events_path).new_events() if e.kind == "command"
    ]
    listings = Counter(event.node for event in commands if event.argv[0] == "lsblk")
    assert {node: n for node, n in listings.items() if n > 1} == {"partition": 2, "boot": 2}
    assert [event.node for event in commands if "update-initramfs" in event.argv] == ["boot"]
