"""Several rsyncs and scanners side by side make the same exact copy as one."""

import asyncio
import os
import random
import shutil
import stat

import psutil
import pytest

from tests.support import trees
from tests.support.folders import tick
from tests.support.seeds import seeds
from zinstall.transfer import passes
from zinstall.transfer.inventory import pass_has_ended

pytestmark = pytest.mark.usefixtures("in_small_pieces")
SEEDS = seeds(2)


def record_lists(folders):
    lists = []

    def read(argv):
        lists.append([word.partition("/.")[2] for word in argv if "/./" in word])

    folders.before_rsync = read
    return lists


def fill(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / str(number)).write_text("text")


def assert_exact(folders):
    assert trees.describe(folders.target) == trees.describe(folders.source)


@pytest.mark.parametrize("holder", [None, "one worker"])
@pytest.mark.parametrize("seed", SEEDS)
async def test_random_trees_arrive_exactly_through_changes(folders, seed, holder):
    rng, folders.holder = random.Random(seed), holder
    trees.grow(rng, folders.source, 40)
    for _ in range(4):
        tick()
        result = await folders.copy()
        assert (result.problems, result.vanished) == ([], [])
        assert_exact(folders)
        verdict = folders.verdict()
        assert (verdict.differences, verdict.left_behind) == ([], [])
        assert verdict.entries == len(trees.describe(folders.source))
        tick()
        for _ in range(4):
            trees.change(rng, folders.source)


@pytest.mark.parametrize("seed", SEEDS)
async def test_changes_and_cuts_in_the_middle_of_a_pass_are_made_good(folders, seed):
    rng, folders.holder = random.Random(seed), "one worker"
    trees.grow(rng, folders.source, 40)

    def disturb(_):
        trees.change(rng, folders.source)
        if rng.random() < 0.15:
            copying.cancel()

    folders.before_rsync = disturb
    for _ in range(3):
        tick()
        copying = asyncio.create_task(folders.copy())
        await asyncio.wait([copying])
        if not copying.cancelled() and copying.result():
            folders.verdict()
    folders.before_rsync = lambda _: None
    while any(child.name() == "rsync" for child in psutil.Process().children(recursive=True)):
        await asyncio.sleep(0.05)
    tick()
    assert (await folders.copy()).problems == []
    assert_exact(folders)
    assert folders.verdict().differences == []


@pytest.mark.parametrize("layout", ["one folder", "one tree"])
async def test_shards_are_balanced_wherever_the_files_lie(folders, layout):
    for name in ["big"] if layout == "one folder" else [f"big/deep/{n}" for n in range(30)]:
        fill(folders.source / name, 120 if layout == "one folder" else 4)
    lists = record_lists(folders)
    result = await folders.copy()
    counts = [
        sum(len(trees.paths_in(f"{folders.source}{path}")) or 1 for path in each) for each in lists
    ]
    assert (sum(counts), result.files, result.size) == (120, 120, 480)
    assert max(counts) <= 120 / folders.workers
    assert (folders.progress[-1].done, folders.progress[-1].files) == (480, 120)
    assert_exact(folders)


async def test_the_names_of_one_file_go_to_one_rsync_also_when_only_one_is_new(folders):
    for name in "abc":
        fill(folders.source / name, 9)
        for number in range(9) if name != "a" else ():
            os.link(folders.source / f"a/{number}", folders.source / f"{name}/link-{number}")
    tick()
    folders.holder = "one worker"
    await folders.copy()
    folders.verdict()
    (folders.source / "c").rename(folders.source / "d")  # which moves no file's ctime
    lists = record_lists(folders)
    await folders.copy()
    for number in range(9):
        names = {f"/a/{number}", f"/b/link-{number}", f"/d/link-{number}"}
        assert any(names <= set(each) for each in lists)
    assert_exact(folders)


async def test_plain_files_inherit_no_acl_from_the_target(folders):
    os.setxattr(folders.source, "system.posix_acl_default", trees.acl(7))
    await folders.copy()
    fill(folders.scratch / "made-elsewhere/below", 20)
    (folders.scratch / "made-elsewhere").rename(folders.source / "moved-in")
    await folders.copy()
    assert_exact(folders)


async def test_private_folders_are_never_open_in_between(folders):
    fill(folders.source / "private/deep", 20)
    os.link(folders.source / "private/deep/0", folders.source / "private/deep/twin")
    (folders.source / "private").chmod(0o700)
    modes = set()
    folders.before_rsync = lambda _: modes.add((folders.target / "private").stat().st_mode)
    await folders.copy()
    assert modes == {stat.S_IFDIR | 0o700}


async def test_a_folder_turned_symlink_after_the_scan_leads_nowhere(folders):
    fill(folders.source / "folder/below", 20)
    fill(folders.scratch / "outside/below", 1)
    before = trees.describe(folders.scratch / "outside")

    def swap(_):
        if not (folders.source / "folder").is_symlink():
            shutil.rmtree(folders.source / "folder")
            (folders.source / "folder").symlink_to("../outside")

    folders.before_rsync = swap
    await folders.copy()
    await folders.copy()
    assert trees.describe(folders.scratch / "outside") == before
    assert_exact(folders)


async def test_a_file_that_goes_after_the_scan_has_vanished_and_is_no_problem(folders):
    fill(folders.source, 2)
    folders.before_rsync = lambda _: (folders.source / "0").unlink(missing_ok=True)
    result = await folders.copy()
    assert (result.vanished, result.problems) == (["/0"], [])


async def test_the_workers_share_the_bandwidth_limit(folders):
    fill(folders.source, 60)
    limits = set()
    folders.before_rsync = lambda argv: limits.update(w for w in argv if w.startswith("--bwlimit"))
    await folders.copy(bytes_per_second=3 * trees.MIB)
    assert limits == {"--bwlimit=1024"}


async def test_a_pass_is_flushed_once_and_only_then_counts_as_ended(folders, monkeypatch):
    fill(folders.source / "folder", 30)
    flushes = []

    def flush(_):
        assert_exact(folders)
        flushes.append(pass_has_ended(folders.inventories, folders.volume))

    monkeypatch.setattr(passes, "flush_filesystem", flush)
    await folders.copy()
    assert flushes == [False]
    assert pass_has_ended(folders.inventories, folders.volume)


async def test_more_names_than_a_command_line_holds_go_in_a_file(folders, monkeypatch):
    trees.grow(random.Random(1), folders.source, 40)
    for name in ("#comment", ";comment"):
        (folders.source / f"{name}s").touch()
    monkeypatch.setattr(os, "sysconf", lambda _: 0)
    lists = record_lists(folders)
    assert (await folders.copy()).problems == []
    assert (len(lists) > 1, any(lists)) == (True, False)
    assert_exact(folders)
    assert not list(folders.scratch.glob("*-list"))


async def test_names_in_private_folders_are_on_no_command_line(folders):
    fill(folders.source / "private/secret", 20)
    (folders.source / "private").chmod(0o750)
    words = []
    folders.before_rsync = words.extend
    await folders.copy()
    assert not any("secret" in word for word in words)
    assert_exact(folders)


async def test_a_subfolder_that_leaves_a_large_folder_is_removed(folders):
    fill(folders.source, 9)
    fill(folders.source / "brief", 1)
    tick()
    folders.holder = "one worker"
    await folders.copy()
    folders.verdict()
    shutil.rmtree(folders.source / "brief")
    assert folders.verdict().left_behind == ["/brief", "/brief/0"]
    await folders.copy()
    assert_exact(folders)


@pytest.mark.parametrize("had_time_to_say", [True, False])
async def test_what_was_done_to_the_target_after_a_cut_is_undone(
    folders, monkeypatch, had_time_to_say
):
    fill(folders.source, 9)
    tick()
    with monkeypatch.context() as cut:
        cut.setattr(passes, "flush_filesystem", lambda _: 1 / 0)
        if not had_time_to_say:
            cut.setattr(passes, "mark_pass_stopped", lambda _: None)
        with pytest.raises(ZeroDivisionError):
            await folders.copy()
    tick()
    os.setxattr(folders.target / "0", "system.posix_acl_access", trees.acl(7))
    (folders.target / "0").chmod(0o644)
    assert (await folders.copy()).files == 0
    assert_exact(folders)
