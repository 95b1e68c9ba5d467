"""The conversion's decisions and refusals, on the pretend computer."""

import asyncio
import shutil
from collections import Counter
from functools import partial

import pytest

from steps.convert.passes import PROBLEMS, problem_question
from tests.support.fakes.computer import SERVICES, write_files
from zinstall.engine.events import EventReader
from zinstall.engine.node import Waiting
from zinstall.model.errors import Refused
from zinstall.model.journal import Question
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.model.transfer import Difference
from zinstall.system.lock import is_locked
from zinstall.system.runner import Result
from zinstall.transfer.complaints import read_complaints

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


@pytest.mark.parametrize(
    ("answer", "arrives", "on_record"),
    [("retry", True, ()), ("exclude", False, ()), ("accept", False, (f"/{THESIS}",))],
)
async def test_an_unreadable_file_waits_for_a_decision(
    computer, control, answer, arrives, on_record
):
    fail(computer, *unreadable(computer))
    end = await control.convert(datasets={"drop": ["/home"]})
    assert (end.outcome, end.question.details) == ("waiting", (f"/{THESIS}: Input/output error",))
    assert THESIS not in computer.on_efi("zinstall/journal.json").read_text()
    assert (await control.go_on(answer=answer)).outcome == "done"
    assert computer.copy_of(THESIS).exists() == arrives
    assert control.state.load().private.accepted == on_record


async def test_what_the_system_needs_cannot_be_given_up(computer, control):
    fail(computer, *unreadable(computer, "etc"))
    await control.convert()
    end = await control.go_on(answer="exclude")
    assert end.outcome == "waiting"
    assert "the system needs /etc" in end.text


async def test_vanished_files_pass_only_in_live_passes(control, fresh_files, monkeypatch):
    vanished = partial(read_complaints, stderr='file has vanished: "tmp/gone"\n')
    monkeypatch.setattr("zinstall.transfer.rsync.read_complaints", lambda v, _: vanished(v))
    end = await control.convert()
    assert (control.states()["copy"], control.states()["final-copy"]) == ("done", "waiting")
    assert "/tmp/gone" in end.question.paths


async def test_verification_tells_faults_from_later_changes(computer, control):
    await control.convert(until="final-copy")
    write_files(computer.source, {"home/owner/later": "after the final pass"})
    computer.copy_of(THESIS).chmod(0o777)
    end = await control.go_on()
    assert end.question.paths == (f"/{THESIS}",)

    def write_once_verifying(before, after):
        if (after.node("verify").attempts, after.node("verify").state) == (3, "running"):
            write_files(computer.host.path("/run/zinstall/source/0"), {"home/owner/latest": "late"})

    control.on_update = write_once_verifying
    question = (await control.go_on(answer="retry")).question
    assert (question.key, question.paths) == ("writers", ("/home/owner/latest",))
    assert (await control.go_on(answer="retry")).outcome == "done"
    assert computer.copy_of("home/owner/latest").read_text() == "late"
    assert computer.copy_of(THESIS).stat().st_mode == (computer.source / THESIS).stat().st_mode


@pytest.mark.parametrize("how", ["reboot", "start-services", "by hand"])
async def test_a_source_that_ran_again_is_copied_again(computer, control, how):
    await control.convert(until="boot")
    if how == "start-services":
        await control.start_services()
        assert computer.running == set(SERVICES)
    else:
        computer.reboot() if how == "reboot" else computer.running.add("cron.service")
    write_files(computer.source, {THESIS: "a new chapter"})
    await control.go_on(until="final-copy")
    assert control.states()["boot"] == "stale"
    assert not computer.on_efi("EFI").exists()
    assert computer.host.path("/dev/vdb").read_bytes() == bytes(512)
    assert (await control.go_on()).outcome == "done"
    assert computer.copy_of(THESIS).read_text() == "a new chapter"
    assert computer.copy_of("etc/fstab").read_text().count("PARTUUID") == 1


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


async def test_sync_brings_a_finished_copy_up_to_date(computer, control):
    await control.convert()
    write_files(computer.source, {THESIS: "a new chapter"})
    with pytest.raises(Refused, match="finished"):
        await control.go_on()
    assert (await control.go_on(sync_again=True)).outcome == "done"
    assert computer.copy_of(THESIS).read_text() == "a new chapter"
    assert (computer.count("update-grub"), len(computer.firmware_entries)) == (2, 1)


@pytest.mark.parametrize("until", ["audit", None])
async def test_a_booted_system_is_overwritten_only_with_consent_and_a_snapshot(
    computer, control, until
):
    await control.convert(until=until)
    computer.reboot()
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    computer.copy_of(THESIS).write_text("written on ZFS")
    before = control.states()
    assert (await control.go_on(sync_again=until is None)).question.key == "booted"
    assert (control.states(), computer.copy_of(THESIS).read_text()) == (before, "written on ZFS")
    assert (await control.go_on(sync_again=True, overwrite_booted=True)).outcome == "done"
    assert computer.copy_of(THESIS).read_text() == "the only copy\n"
    assert (next(computer.folder.glob("@before-sync-*")) / THESIS).read_text() == "written on ZFS"


@pytest.mark.parametrize("until", ["quiesce", None])
async def test_abort_puts_the_machine_back(computer, control, until):
    await control.convert(until=until)
    for pool in computer.pools.values():
        pool.imported = True
    computer.publish()
    await control.abort(print)
    assert (computer.running, computer.firmware_entries) == (set(SERVICES), [])
    assert [pool.imported for pool in computer.pools.values()] == [False, False]
    with pytest.raises(Refused, match="aborted"):
        await control.go_on(sync_again=True)
    shutil.rmtree(control.state.folder)
    assert await control.status() is None


async def test_wiping_is_a_choice_of_its_own(computer, control):
    await control.convert()
    await control.abort(print)
    with pytest.raises(Refused, match="earlier conversion"):
        await control.convert()
    await control.abort(print, wipe=True)
    assert (computer.target["children"], computer.pools) == ([], {})


async def test_a_suspended_pool_ends_a_run_whose_command_hangs(computer, control, monkeypatch):
    monkeypatch.setattr("steps.common.watch.WATCH_SECONDS", 0.02)
    execute = computer._execute

    async def hang(command, *rest):
        if command.argv[0] == "rsync":
            write_files(computer.root, {"proc/spl/kstat/zfs/rpool/state": "SUSPENDED"})
            await asyncio.Future()
        return await execute(command, *rest)

    monkeypatch.setattr(computer, "_execute", hang)
    end = await control.convert()
    assert (end.outcome, control.states()["copy"], computer.count("zpool", "export")) == (
        "failed",
        "failed",
        0,
    )
    assert "unplugged" in end.text
    write_files(computer.root, {"proc/spl/kstat/zfs/rpool/state": "SUSPENDED"})
    with pytest.raises(Refused, match="reboot"):
        await control.go_on()
    monkeypatch.setattr(computer, "_execute", execute)
    computer.reboot()
    assert (await control.go_on()).outcome == "done"


async def test_a_stop_is_journalled_and_releases_the_target(computer, control):
    computer.on_command = lambda words: (
        control._machine.interrupt() if words[0] == "rsync" else None
    )
    assert (await control.convert()).outcome == "interrupted"
    assert control.states()["copy"] == "interrupted"
    assert not any(pool.imported for pool in computer.pools.values())


async def test_absolute_symlinks_in_the_copy_do_not_lead_out_of_it(computer, control, scratch):
    outside = scratch / "outside-fstab"
    outside.write_text("the running system's")
    (computer.source / "etc/fstab").unlink()
    (computer.source / "etc/fstab").symlink_to(outside)
    assert (await control.convert()).outcome == "done"
    assert outside.read_text() == "the running system's"


@pytest.mark.parametrize("place", ["/home", "/home/owner"])
async def test_excluding_mid_run_removes_what_had_arrived(computer, control, place):
    await control.convert(until="copy")
    fail(computer, *unreadable(computer, "etc/hostid"))
    await control.go_on()
    assert (await control.go_on(answer="exclude", exclude=(place,))).outcome == "done"
    assert list(computer.copy_of("home").iterdir()) == []


async def test_an_accepted_folder_still_gets_its_files_and_a_sync_tries_again(computer, control):
    fail(computer, *unreadable(computer, "home/owner"))
    await control.convert(datasets={"drop": ["/home"]})
    assert (await control.go_on(answer="accept")).outcome == "done"
    assert computer.copy_of(THESIS).exists()
    await control.go_on(sync_again=True)
    assert control.state.load().private.accepted == ()


async def test_verification_never_passes_for_want_of_an_inventory(computer, control):
    await control.convert(until="final-copy")
    for inventory in control.state.inventories.iterdir():
        inventory.write_text("damaged")
    computer.copy_of(THESIS).unlink()
    assert (await control.go_on()).outcome == "done"
    assert computer.copy_of(THESIS).exists()


async def test_a_new_kernel_without_zfs_leaves_the_finished_copy_bootable(computer, control):
    await control.convert()
    write_files(computer.root, {"boot/vmlinuz-7.0": "", "lib/modules/7.0/modules.dep": ""})
    assert "linux-headers-7.0" in (await control.go_on(sync_again=True)).text
    assert computer.on_efi("EFI").exists()


async def test_wiping_a_booted_system_takes_more(computer, control):
    await control.convert()
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    with pytest.raises(Refused, match="has been booted"):
        await control.abort(print, wipe=True)
    assert (len(computer.firmware_entries), computer.pools["rpool"].imported) == (1, False)
    await control.abort(print, wipe=True, even_if_booted=True)
    assert computer.pools == {}


async def test_units_that_go_down_with_a_service_come_back_too(computer, control):
    def systemd(words):
        if "--state=active" in words:
            return Result(0, "compose.service" if "cron.service" in computer.running else "")
        return None

    computer.on_command = systemd
    await control.convert(until="quiesce")
    await control.abort(print)
    assert "compose.service" in computer.running


async def test_a_step_lists_the_disks_once_and_again_only_before_a_late_write(control):
    await control.convert()
    commands = [
        e for e in EventReader(control.state.events_path).new_events() if e.kind == "command"
    ]
    listings = Counter(event.node for event in commands if event.argv[0] == "lsblk")
    assert {node: n for node, n in listings.items() if n > 1} == {"partition": 2, "boot": 2}
    assert [event.node for event in commands if "update-initramfs" in event.argv] == ["boot"]


@pytest.mark.parametrize("answer", ["accept", "exclude"])
async def test_paths_too_long_for_the_journal_are_asked_about_again(computer, control, answer):
    problems = [Difference(path=f"/{n}/{'ж' * 5000}", what="is too long") for n in range(2000)]
    await control.convert(until="datasets")
    journal, question = control.state.load(), problem_question(PROBLEMS, "Stuck.", problems)
    waiting = journal.node("copy").but(state="waiting", question=question)
    control.state.save(journal.with_node(waiting))
    end = await control.go_on(answer=answer)
    assert (end.outcome, "a folder above it" in end.text) == ("waiting", True)


async def test_an_ending_that_cannot_be_saved_still_frees_the_pools(computer, control, monkeypatch):
    async def ask(node, run):
        raise Waiting(Question(key="any", text="?" * 200_000))

    monkeypatch.setattr("zinstall.engine.formats.MAX_JSON_BYTES", 100_000)
    monkeypatch.setattr("steps.convert.copy.Copy.perform", ask)
    assert "The journal is not saved" in (await control.convert()).text[-300:]
    assert not any(pool.imported for pool in computer.pools.values())
