"""The wizard, driven by keys at 80x24, on the pretend computer and on recorded machines."""

import asyncio
import os
import shutil
import sys

import pexpect
import pytest

from screens.kit.choices import ChoicesPage
from screens.kit.text import lines
from tests.support.fakes.computer import SERVICES
from tests.support.machines import debian, disk, mount, part, plan_for
from tests.support.piloting import PREPARED, TO_THE_REVIEW, StubBackend, run_status, wizard
from tests.workflows.test_conversion import SECRET, THESIS, fail, unreadable
from zinstall.control.documents import load_answers
from zinstall.engine.formats import encode
from zinstall.model.journal import Question
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.model.machine import Session
from zinstall.system.runner import Result


async def test_enter_through_the_defaults_then_a_typed_confirmation(computer, control):
    async with wizard(control) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.sees(
            "Everything on /dev/vdb will be erased", "Fast [disk], serial NEW", "entries to copy"
        )
        for line in ("", "yes", "erase vda"):
            await user.types(line)
            await user.sees("Nothing is erased until")
        assert control.state.load() is None
        await user.types("erase vdb")
        await user.sees(PREPARED, "Nothing was stopped")
        await user.picks("Later")
    assert "`zinstall switch`" in user.app.return_value
    assert ((await control.status()).state, computer.running) == ("prepared", set(SERVICES))


async def test_the_services_can_be_stopped_instead(computer, control):
    async with wizard(control) as user:
        await user.accepts("Convert this system")
        await user.opens("Final pass")
        await user.press("right")
        await user.accepts_until("Review")
        await user.sees("Expected downtime: about")
        await user.confirms("erase vdb")
        await user.sees(
            "What to do next",
            "Services are still stopped",
            "Changes made from now on stay on the old disk",
        )
        await user.picks("Start the services again")
        await user.sees("The services are running")
    assert (set(control.states().values()), computer.running) == ({"done"}, set(SERVICES))


async def test_choices_reach_the_saved_answers_and_the_passphrase_does_not(
    computer, control, tmp_path
):
    saved = tmp_path / "answers.toml"
    async with wizard(control) as user:
        await user.accepts(*TO_THE_REVIEW[:2])
        await user.opens("ashift")
        await user.sees("Detected for /dev/vdb: 12")
        await user.press("left", "enter")
        await user.opens("Left out")
        for line, reply in (
            ("relative", "absolute"),
            ("/usr", "the system needs"),
            ("/home/owner/scratch/", "Excluded /home/owner/scratch"),
        ):
            await user.types(line)
            await user.sees(reply)
        await user.press("enter")
        await user.sees("Left out /home/owner/scratch", "16, your choice; 12 was detected")
        await user.opens("Pools")
        await user.press("right", "down", "right", "down")
        await user.types("mirror1")
        await user.sees("ZFS reserves")
        await user.types("tank")
        await user.opens("Datasets")
        await user.scrolls_to("> /home ")
        await user.press("space")
        await user.accepts_until("Passphrase")
        for first, second, problem in (
            ("short", "short", "8 to 512"),
            (SECRET, SECRET + "!", "differ"),
            (SECRET, SECRET, "To begin"),
        ):
            await user.sees("The same again")
            await user.types(first)
            await user.types(second)
            await user.sees(problem)
            assert SECRET not in user.screen
        await user.press("f2", "ctrl+u")
        assert user.app.focused.value == ""
        await user.types(str(tmp_path))
        await user.sees("exists already")
        await user.types(str(saved))
        await user.sees("Saved as")
        await user.types("erase vdb")
        await user.sees(PREPARED)
    answers = load_answers(str(saved))
    assert answers.pool.model_dump() == {
        "name": "tank",
        "boot_name": "bpool",
        "ashift": 16,
        "compression": "lz4",
        "encryption": "native",
        "console_access": False,
        "arc_max": None,
    }
    assert (answers.source.exclude, answers.datasets.drop) == (("/home/owner/scratch",), ("/home",))
    assert SECRET not in saved.read_text()
    assert computer.pools["tank"].passphrase == f"{SECRET}\n".encode()


async def test_an_unfinished_run_is_found_and_unlocked(computer, control):
    fail(computer, "update-grub", Result(1, err="[/bold] no luck \x1b[2J"))
    await control.convert(passphrase=SECRET, pool={"encryption": "native"})
    async with wizard(control) as user:
        await user.sees(
            "is unfinished",
            "Make it bootable",
            "[/bold] no luck \\x1b[2J",
            "Services are still stopped",
        )
        await user.picks("Resume the conversion")
        await user.sees("The pool is encrypted")
        await user.types("not the right one")
        await user.sees("does not unlock")
        await user.types(SECRET)
        await user.sees("What to do next")


async def test_a_question_and_a_failure_show_the_ways_on(computer, control):
    fail(computer, *unreadable(computer))
    await control.convert(datasets={"drop": ["/home"]})
    fail(computer, "update-grub", Result(1, err="no luck"))
    async with wizard(control) as user:
        await user.picks("Resume the conversion")
        await user.sees(f"/{THESIS}: Input/output error")
        await user.picks("Exclude them")
        await user.accepts("Leave the line empty")
        await user.sees("no luck", "The old system is intact", "Services are still stopped")
        await user.picks("Show the log")
        await user.sees("== failed")
        await user.press("escape")
        await user.picks("Abort the conversion")
        await user.picks("Abort, and wipe")
        await user.types("yes")
        await user.sees("Type wipe, or press Esc")
        await user.types("wipe")
        await user.sees("The run is ended")
    assert (computer.running, computer.pools) == (set(SERVICES), {})
    assert control.state.load().private.selection.exclude == (f"/{THESIS}",)


async def test_reattaching_and_quitting_mid_run_asks(computer, control, monkeypatch):
    execute = computer._execute

    async def slow(command, *rest):
        await asyncio.sleep(60 if command.argv[0] == "rsync" else 0)
        return await execute(command, *rest)

    await control.convert(until="datasets")
    monkeypatch.setattr(computer, "_execute", slow)
    async with wizard(control) as user:
        await user.picks("Resume the conversion")
        await user.sees("[>>] Copy while running")
        await user.press("ctrl+c")
        await user.picks("Leave it running")
    assert (await control.status()).running
    async with wizard(control) as user:
        await user.sees("[ok] Create the pools", "[>>] Copy while running", "Copying /")
        user.app.screen.hint("a note\nthat takes\nfour\nlines")
        await user.sees("four lines", "Copying /")
        await user.press("pageup")
        assert "Copying /" not in user.screen
        await user.press("ctrl+q")
        await user.picks("Stop it for now")
        await user.sees("Stopped on request")


async def test_syncing_over_a_booted_system_is_not_the_default(computer, control):
    await control.convert()
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    async with wizard(control) as user:
        await user.picks("Sync again")
        await user.sees("has been booted", "> Quit")
        await user.picks("Snapshot the new system")
        await user.sees("What to do next")
    assert list(computer.folder.glob("@before-sync-*"))


async def test_a_recorded_machine_is_look_only_and_its_text_stays_text(computer, control):
    windows = disk("/dev/sdb", part("/dev/sdb1", "ntfs", label="[SWAP]"), model="[/@x]\x1b[31m")
    data = disk("/dev/sdc", part("/dev/sdc1", "ext4"))
    machine = debian(
        windows,
        data,
        mounts=[mount("/data", "/dev/sdc1")],
        programs=("zpool", "rsync", "mkfs.vfat"),
    )
    async with wizard(control, recorded=machine) as user:
        await user.accepts("Look only: this is a recorded machine")
        await user.sees("[/@x]\\x1b[31m", '"[SWAP]"', "cannot be chosen: it is mounted at /data")
        await user.picks("/dev/sda")
        await user.sees("/dev/sda cannot be chosen")
        await user.press("up")
        await user.picks("/dev/sdb")
        await user.sees("holds Windows")
        await user.types("yes")
        await user.opens("Filesystems")
        await user.sees("data on another disk")
        await user.press("down", "down", "left", "enter")
        await user.sees("your choice: copy /data", "another system may be erased")
        await user.accepts_until("Missing packages")
        await user.accepts("on this system: gdisk")
        await user.sees("The tour ends here")
        await user.press("enter")
        answers = user.app.session.answers
    assert (
        answers.source.mounts,
        answers.prerequisites.install,
        answers.target.erase_other_systems,
    ) == ({"/data": "copy"}, True, True)
    assert computer.history == []


async def test_where_it_cannot_convert_it_says_why(computer, control):
    shutil.rmtree(computer.root / "run/systemd")
    async with wizard(control) as user:
        await user.sees("Look only", "not started by systemd", "> Tour the wizard")


async def test_a_blocker_cannot_be_typed_past(control, monkeypatch):
    monkeypatch.setattr("zinstall.transfer.survey._BYTES_PER_ENTRY", 2**30)
    async with wizard(control) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.sees("Stop: The target is too small")
        await user.types("erase vdb")
        await user.sees("It cannot begin")
    assert control.state.load() is None


async def test_instructions_stay_in_the_shell_after_quitting():
    question = Question(key="enrol", text="Enrol it:", details=("1. Run mokutil.",))
    status = run_status(plan_for(debian()).job, "waiting")
    waiting = status.journal.with_node(status.journal.current.but(question=question))
    async with wizard(StubBackend(debian(), status.but(journal=waiting))) as user:
        await user.picks("Resume the conversion")
        await user.picks("Quit, and resume later")
    assert user.app.return_value == "Enrol it:\n1. Run mokutil."


CRASHING_WIZARD = """
import screens.kit.passphrase, zinstall.cli
from screens.session import Session

def broken(passphrase):
    raise KeyError(passphrase)

screens.kit.passphrase.check_passphrase = broken
Session.look_only_reason = None
zinstall.cli.main()
"""


@pytest.mark.parametrize("ending", ["crash", "SIGTERM"])
def test_the_terminal_is_restored_and_no_crash_report_holds_the_passphrase(tmp_path, ending):
    (tmp_path / "machine.json").write_bytes(encode(debian(session=Session(is_root=True))))
    arguments = ["-c", CRASHING_WIZARD, "--machine", str(tmp_path / "machine.json")]
    child = pexpect.spawn(
        sys.executable, arguments, env={**os.environ, "TERM": "linux"}, dimensions=(24, 80)
    )
    for page, keys in (
        ("Convert this", "\r"),
        ("/dev/sdb", "\r"),
        ("Continue with", "\x1b[B" * 3 + "\r"),
        ("Anyone who", " "),
        ("own encryption", "\r\x1b[H\r"),
    ):
        child.expect(page)
        child.send(keys)
    child.expect("The same again")
    child.send(f"{SECRET}\r\r") if ending == "crash" else child.kill(15)
    child.expect(pexpect.EOF)
    assert child.wait() == 1
    assert b"\x1b[?1049l" in child.before
    assert b"tangerine" not in child.before
    assert (b"KeyError" in child.before) == (ending == "crash")


async def test_a_long_text_and_a_long_menu_share_the_screen():
    async with wizard(StubBackend(debian())) as user:
        await user.sees("Convert this system")
        words, ways = lines(*map("line {}.".format, range(90))), map("way {}.".format, range(90))
        page = ChoicesPage(user.app.session, "Long", words, dict.fromkeys(ways, print), print)
        await user.app.push_screen(page)
        await user.press("end")
        await user.sees("line 0.", "line 2.", "> way 89.")


async def test_a_note_does_not_outlast_the_next_node(computer, control, monkeypatch):
    execute = computer._execute

    async def slow(command, *rest):
        await asyncio.sleep(60 if command.argv[0] == "rsync" else 0)
        return await execute(command, *rest)

    await control.convert(until="prerequisites")
    monkeypatch.setattr(computer, "_execute", slow)
    async with wizard(control) as user:
        await user.picks("Resume the conversion")
        await user.sees("[>>] Copy while running", "Copying /")
        assert "Erasing" not in user.screen
        await user.press("ctrl+c")
        await user.picks("Stop it for now")
        await user.sees("Stopped on request")


async def test_workers_and_speed_limit_are_checked_and_kept(control):
    async with wizard(control) as user:
        await user.picks("Convert this system")
        await user.opens("Final pass")
        await user.press("down", "down")
        await user.types("99")
        await user.sees("from 1 to 16, or empty")
        await user.press("ctrl+u", "3", "down")
        await user.types("fast")
        await user.sees("needs its unit")
        await user.types("20M")
        await user.sees("3 workers; at most 20M a second")
        assert (user.answers.run.workers, user.answers.run.bandwidth_limit) == (3, "20M")
