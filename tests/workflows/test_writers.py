"""Whatever writes past the final pass holds the run, on the pretend computer."""

import shutil

import pytest

from tests.support.fakes.computer import write_files
from tests.support.piloting import wizard
from zinstall.planner.source.routine_files import is_routine

DATABASE = "/srv/db/000003.log"
VIEW = "/run/zinstall/source/0"


def holds(computer, path, pid=4000001, program="db", number=3):
    """As a process in a login's own scope, which no unit's name gives away."""
    (computer.source / path[1:]).parent.mkdir(parents=True, exist_ok=True)
    write_files(
        computer.root,
        {
            path[1:]: "",
            f"proc/{pid}/comm": f"{program}\n",
            f"proc/{pid}/status": "PPid:\t1\n",
            f"proc/{pid}/cgroup": "0::/user.slice/session-3.scope\n",
            f"proc/{pid}/mountinfo": "1 0 254:1 / / rw - ext4 /dev/vda1 rw\n",
            f"proc/{pid}/fdinfo/{number}": "pos:\t0\nflags:\t0100002\nmnt_id:\t1\n",
        },
    )
    computer.host.path(f"/proc/{pid}/fd").mkdir(exist_ok=True)
    computer.host.path(f"/proc/{pid}/fd/{number}").symlink_to(path)


def ends(computer, pid=4000001):
    shutil.rmtree(computer.host.path(f"/proc/{pid}"))


def after_each_final_pass(computer, control, *paths):
    def write(before, after):
        if before.node("verify").state != "running" == after.node("verify").state:
            write_files(computer.host.path(VIEW), {path[1:]: str(after.revision) for path in paths})

    control.on_update = write


def left_behind(control):
    return control.state.load().private.left_behind


async def test_a_writer_holds_the_run_until_it_ends(computer, control):
    holds(computer, DATABASE)
    for end in (await control.convert(), await control.go_on(answer="retry")):
        assert end.question.details == (f"db (process 4000001) writes {DATABASE}",)
        assert (control.states()["quiesce"], control.states()["final-copy"]) == (
            "waiting",
            "pending",
        )
    ends(computer)
    assert (await control.go_on(answer="retry")).outcome == "done"
    assert left_behind(control) == ()


async def test_a_writer_that_starts_later_holds_it_too(computer, control):
    await control.convert(until="quiesce")
    holds(computer, DATABASE)
    assert (await control.go_on()).question.paths == (DATABASE,)
    assert control.states()["boot"] == "pending"


async def test_consent_is_recorded_and_does_not_reach_the_next_sync(computer, control):
    holds(computer, DATABASE)
    after_each_final_pass(computer, control, "/home/owner/notes")
    await control.convert()
    assert (await control.go_on(answer="continue")).outcome == "done"
    assert left_behind(control) == ("/home/owner/notes", DATABASE)
    assert control.state.load().consents == ("writers",)
    assert DATABASE in computer.copy_of("var/lib/zinstall/journal.json").read_text()
    assert DATABASE not in computer.on_efi("zinstall/journal.json").read_text()
    assert (await control.go_on(sync_again=True)).question.key == "writers"
    ends(computer)
    control.on_update = None
    assert (await control.go_on(answer="retry")).outcome == "done"
    assert left_behind(control) == ()


async def test_consent_does_not_outlast_a_reboot(computer, control):
    holds(computer, DATABASE)
    await control.convert()
    await control.go_on(answer="continue", until="quiesce")
    computer.reboot()
    assert (await control.go_on()).question.key == "writers"


async def test_enter_in_the_wizard_only_looks_again(computer, control):
    holds(computer, DATABASE)
    await control.convert()
    async with wizard(control) as user:
        await user.accepts("Resume the conversion")
        await user.sees("Waiting for your decision", DATABASE, "> Look again")
        ends(computer)
        await user.press("enter")
        await user.sees("What to do next")
    assert left_behind(control) == ()


async def test_a_file_that_is_left_behind_holds_the_run(computer, control):
    after_each_final_pass(computer, control, "/home/owner/notes", "/var/log/syslog")
    for end in (await control.convert(), await control.go_on(answer="retry")):
        assert (end.outcome, end.question.paths) == ("waiting", ("/home/owner/notes",))
    assert (await control.go_on(answer="continue")).outcome == "done"
    assert left_behind(control) == ("/home/owner/notes",)


async def test_answers_that_say_continue_never_wait(computer, control):
    holds(computer, DATABASE)
    after_each_final_pass(computer, control, "/home/owner/notes")
    assert (await control.convert(run={"writers": "continue"})).outcome == "done"
    assert left_behind(control) == ("/home/owner/notes", DATABASE)


async def test_logs_do_not_crowd_out_a_file_that_matters(computer, control, monkeypatch):
    monkeypatch.setattr("zinstall.transfer.verify.MOST_LISTED", 1)
    after_each_final_pass(computer, control, "/home/owner/.cache/a", "/home/owner/notes")
    assert (await control.convert()).question.paths == ("/home/owner/notes",)


async def test_an_idle_system_does_not_wait(computer, control):
    output, excluded = "/home/owner/convert.txt", "/home/owner/scratch/junk"
    quiet = ("/var/log/journal/a/system.journal", "/home/owner/.bash_history", output, excluded)
    write_files(computer.source, {path[1:]: "" for path in quiet})
    for pid, path in enumerate(quiet, 4000001):
        holds(computer, path, pid)
    holds(computer, output, "self", "zinstall", number=1)
    after_each_final_pass(computer, control, *quiet)
    end = await control.convert(source={"exclude": [excluded]})
    assert end.outcome == "done", end.text
    assert left_behind(control) == ()


@pytest.mark.parametrize(
    "path",
    [
        "/home/owner/zinstall/zinstall/cli/__pycache__/trial.cpython-311.pyc",
        *("/var/lib/sss/db/config.ldb", "/var/lib/bluetooth/00:11:22:33:44:55/cache/66:77"),
    ],
)
def test_caches_of_what_keeps_running_do_not_count(path):
    assert is_routine(path)


@pytest.mark.parametrize(
    "path",
    [
        *("/srv/not__pycache__/x", "/var/lib/bluetooth/00:11:22:33:44:55/66:77/info"),
        *(DATABASE, "/var/tmp/thesis", "/var/logbook", "/var/lib/dpkg/status", "/srv/tmp/x"),
        *("/home/owner/papers/.cache/x", "/var/spool/postfix/incoming/1", "/var/mail/owner"),
        *("/var/lib/mysql/ib_logfile0", "/var/backups/db.sql", "/etc/shadow", "/tmp\n/x", "/"),
    ],
)
def test_data_is_not_taken_for_a_log(path):
    assert not is_routine(path)
