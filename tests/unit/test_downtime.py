"""The final pass and its check do only what has changed, for as long as that can be trusted."""

import os
import shutil
import time

import pytest

from tests.support import trees
from tests.support.folders import tick
from zinstall.system.host import Host
from zinstall.transfer.scan import Scan

ENTRIES = 1 + 5 + 5 * 6


@pytest.fixture
async def verified(folders):
    for folder in "abcde":
        (folders.source / folder).mkdir()
        for name in "uvwxyz":
            (folders.source / folder / name).write_text("text")
    tick()
    folders.holder = "one worker"
    await folders.copy()
    assert folders.verdict().compared == ENTRIES
    tick()
    return folders


async def test_only_what_changed_is_looked_at_copied_and_compared(verified, monkeypatch):
    trees.rewrite_invisibly(verified.source / "a/u")
    tick()
    looked_at, is_current = [], Scan.is_current
    monkeypatch.setattr(
        Scan, "is_current", lambda *all: looked_at.append(all[1]) or is_current(*all)
    )
    assert (await verified.copy()).files == 1
    assert looked_at == [b"", b"a", b"a/u"]
    verdict = verified.verdict()
    assert (verdict.entries, verdict.compared, verdict.differences) == (ENTRIES, 3, [])
    assert trees.describe(verified.target) == trees.describe(verified.source)


async def test_a_fault_in_what_the_final_pass_sent_is_caught_and_then_mended(verified):
    (verified.source / "a/u").write_text("longer text")
    tick()
    await verified.copy()
    trees.rewrite_invisibly(verified.target / "a/u")
    assert [str(fault) for fault in verified.verdict().differences] == ["/a/u: content differs"]
    await verified.copy()
    verdict = verified.verdict()
    assert (verdict.compared, verdict.differences) == (ENTRIES, [])


async def test_later_changes_are_left_behind_and_still_arrive_with_the_next_pass(verified):
    await verified.copy()
    (verified.source / "a/u").write_text("later")
    (verified.source / "b/u").unlink()
    (verified.source / "c/new").touch()
    verdict = verified.verdict()
    assert (verdict.left_behind, verdict.differences) == (["/a/u", "/b/u", "/c/new"], [])
    await verified.copy()
    assert trees.describe(verified.target) == trees.describe(verified.source)


async def test_a_folder_that_was_away_during_the_check_is_not_taken_as_checked(verified):
    (verified.source / "a/u").write_text("longer text")
    tick()
    await verified.copy()
    (verified.source / "a").rename(verified.scratch / "away")
    verified.verdict()
    (verified.scratch / "away").rename(verified.source / "a")
    await verified.copy()
    trees.rewrite_invisibly(verified.target / "a/u")
    assert [fault.path for fault in verified.verdict().differences] == ["/a/u"]


@pytest.mark.parametrize("event", ["reboot", "clock set forward", "clock set back"])
async def test_everything_is_done_again_when_time_cannot_be_trusted(verified, monkeypatch, event):
    if event == "reboot":
        monkeypatch.setattr(Host, "boot_id", "another")
    else:
        now, step = time.time_ns, 10**9 if "forward" in event else -(10**9)
        monkeypatch.setattr(time, "time_ns", lambda: now() + step)
    (verified.target / "b/v").unlink()
    assert (await verified.copy()).files == 1
    verdict = verified.verdict()
    assert (verdict.compared, verdict.differences) == (ENTRIES, [])


async def test_another_worker_looks_at_the_whole_target_but_keeps_the_proof(verified):
    trees.rewrite_invisibly(verified.target / "b/v")
    verified.holder = "another worker"
    assert verified.verdict().compared == ENTRIES
    assert (await verified.copy()).files == 1
    verdict = verified.verdict()
    assert (verdict.compared, verdict.differences) == (3, [])


async def test_a_check_of_metadata_does_not_stand_in_for_one_of_content(verified):
    assert verified.verdict(content=False).compared == 1
    assert verified.verdict(content=True).compared == ENTRIES


async def test_an_attribute_that_a_cut_pass_still_owed_arrives(verified):
    os.setxattr(verified.source / "a/u", "system.posix_acl_access", trees.acl(7))
    await verified.copy()
    os.setxattr(verified.source / "a/u", "system.posix_acl_access", trees.acl(8))
    tick()
    verified.before_writing = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        await verified.copy()
    verified.before_writing = lambda: None
    await verified.copy()
    assert trees.describe(verified.target) == trees.describe(verified.source)


async def test_a_path_that_is_excluded_after_its_check_is_removed(verified):
    verified.volume = verified.volume.but(left_out=("a/u", "b"))
    await verified.copy()
    assert (verified.target / "a/u").exists() is (verified.target / "b").exists() is False
    assert verified.verdict().differences == []


@pytest.mark.parametrize("stand_in", ["empty", "symlink"])
async def test_a_folder_that_is_swapped_out_and_back_arrives_whole(verified, stand_in):
    app, outside = verified.source / "app", verified.scratch / "outside"
    for file in (app / "data/deep/kept", outside / "deep/victim"):
        file.parent.mkdir(parents=True)
        file.write_text("text")

    async def copy_and_check():
        tick()
        await verified.copy()
        assert verified.verdict().differences == []
        assert trees.describe(verified.target) == trees.describe(verified.source)

    await copy_and_check()
    app.rename(verified.source / "old")
    app.mkdir()
    if stand_in == "symlink":
        (app / "data").symlink_to(outside)
    await copy_and_check()
    shutil.rmtree(app)
    (verified.source / "old").rename(app)
    (app / "data/deep/new").touch()
    await copy_and_check()
    assert os.listdir(outside / "deep") == ["victim"]


async def test_the_check_does_not_rely_on_the_pass_for_a_folders_presence(verified):
    shutil.rmtree(verified.target / "a")
    assert "/a/u" in [fault.path for fault in verified.verdict().differences]


async def test_hard_linked_files_are_not_read_again(verified, monkeypatch):
    os.link(verified.source / "a/u", verified.source / "b/twin")
    tick()
    await verified.copy()
    verified.verdict()
    await verified.copy()
    monkeypatch.setattr("zinstall.transfer.compare.same_content", None)
    assert verified.verdict().differences == []


async def test_neither_a_vanished_file_nor_an_accepted_fault_undoes_the_proof(verified):
    (verified.source / "a/brief").touch()
    verified.before_writing = lambda: (verified.source / "a/brief").unlink(missing_ok=True)
    assert (await verified.copy()).vanished == ["/a/brief"]
    verified.target.chmod(0o711)
    assert verified.verdict(accepted=["/"]).difference_count == 1
    (verified.target / "e/z").unlink()  # shows whether the pass looks there
    assert (await verified.copy()).files == 0
    assert verified.verdict().compared < 4
