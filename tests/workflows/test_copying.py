"""What a conversion does about files that fail, vanish or are excluded."""

import errno
import os
from functools import partial

import pytest

from steps.convert.passes import PROBLEMS, problem_question
from tests.support.fakes.computer import write_files
from tests.workflows.test_conversion import THESIS, fail, unreadable
from zinstall.model.transfer import Difference
from zinstall.transfer import filling
from zinstall.transfer.complaints import read_complaints


@pytest.mark.parametrize(
    ("answer", "arrives", "on_record"),
    [("retry", True, ()), ("exclude", False, ()), ("accept", False, (f"/{THESIS}",))],
)
async def test_an_unreadable_file_waits_for_a_decision(
    computer, control, monkeypatch, way, answer, arrives, on_record
):
    def open_source(folder, name, sound=filling._open_source):
        if name == b"thesis.txt":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return sound(folder, name)

    with monkeypatch.context() as patch:
        if way == "rsync":
            os.link(computer.source / THESIS, computer.folder / "second-name")
            fail(computer, *unreadable(computer))
        else:
            patch.setattr(filling, "_open_source", open_source)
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


async def test_absolute_symlinks_in_the_copy_do_not_lead_out_of_it(computer, control, scratch):
    outside = scratch / "outside-fstab"
    outside.write_text("the running system's")
    (computer.source / "etc/fstab").unlink()
    (computer.source / "etc/fstab").symlink_to(outside)
    assert (await control.convert()).outcome == "done"
    assert outside.read_text() == "the running system's"


@pytest.mark.parametrize("place", ["/home", "/home/owner"])
async def test_excluding_mid_run_removes_what_had_arrived(computer, control, place, fresh_files):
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


@pytest.mark.parametrize("answer", ["accept", "exclude"])
async def test_paths_too_long_for_the_journal_are_asked_about_again(computer, control, answer):
    problems = [Difference(path=f"/{n}/{'ж' * 5000}", what="is too long") for n in range(2000)]
    await control.convert(until="datasets")
    journal, question = control.state.load(), problem_question(PROBLEMS, "Stuck.", problems)
    waiting = journal.node("copy").but(state="waiting", question=question)
    control.state.save(journal.with_node(waiting))
    end = await control.go_on(answer=answer)
    assert (end.outcome, "a folder above it" in end.text) == ("waiting", True)
