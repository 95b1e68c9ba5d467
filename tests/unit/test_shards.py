"""Several scanners, fillers and rsyncs side by side make the same exact copy as one."""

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
from zinstall.transfer import passes, writing
from zinstall.transfer.inventory import pass_has_ended

pytestmark = pytest.mark.usefixtures("in_small_pieces")
SEEDS = seeds(2)


def fill(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / str(number)).write_text("text")


@pytest.mark.parametrize("holder", [None, "one worker"])
@pytest.mark.parametrize("seed", SEEDS)
async def test_random_trees_arrive_exactly_through_changes(folders, seed, holder):
    rng, folders.holder = random.Random(seed), holder
    trees.grow(rng, folders.source, 40)
    for _ in range(4):
        tick()
        result = await folders.copy()
        assert (result.problems, result.vanished) == ([], [])
        folders.assert_exact()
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

    def disturb(*_):
        trees.change(rng, folders.source)
        if rng.random() < 0.15:
            copying.cancel()

    folders.before_writing = folders.before_rsync = disturb
    for _ in range(3):
        tick()
        copying = asyncio.create_task(folders.copy())
        await asyncio.wait([copying])
        if not copying.cancelled() and copying.result():
            folders.verdict()
    folders.before_writing = folders.before_rsync = lambda *_: None
    while any(child.name() == "rsync" for child in psutil.Process().children(recursive=True)):
        await asyncio.sleep(0.05)
    tick()
    assert (await folders.copy()).problems == []
    folders.assert_exact()
    assert folders.verdict().differences == []


@pytest.mark.parametrize("layout", ["one folder", "one tree"])
async def test_shards_are_balanced_wherever_the_files_lie(folders, monkeypatch, layout, way):
    for name in ["big"] if layout == "one folder" else [f"big/deep/{n}" for n in range(30)]:
        fill(folders.source / name, 120 if layout == "one folder" else 4)
    folders.send_by(way)
    filled, spread = [], writing.spread

    def note(worker, shards, *rest, **options):
        filled.extend(shard.files for shard in shards)
        return spread(worker, shards, *rest, **options)

    monkeypatch.setattr(writing, "spread", note)
    result = await folders.copy()
    counts = {"filler": filled, "rsync": list(map(len, folders.rsync_lists))}
    own = counts.pop(way)
    assert list(counts.values()) == [[]]
    assert (sum(own), result.files, result.size) == (120, 120, 480)
    assert max(own) <= 120 / folders.workers
    assert (folders.progress[-1].done, folders.progress[-1].files) == (480, 120)
    folders.assert_exact()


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
    folders.rsync_lists.clear()
    await folders.copy()
    for number in range(9):
        names = {f"/a/{number}", f"/b/link-{number}", f"/d/link-{number}"}
        assert any(names <= set(each) for each in folders.rsync_lists)
    folders.assert_exact()


async def test_plain_files_inherit_no_acl_from_the_target(folders):
    os.setxattr(folders.source, "system.posix_acl_default", trees.acl(7))
    await folders.copy()
    fill(folders.scratch / "made-elsewhere/below", 20)
    (folders.scratch / "made-elsewhere").rename(folders.source / "moved-in")
    await folders.copy()
    folders.assert_exact()


async def test_private_folders_are_never_open_in_between(folders):
    fill(folders.source / "private/deep", 20)
    os.link(folders.source / "private/deep/0", folders.source / "private/deep/twin")
    (folders.source / "private").chmod(0o700)
    modes = set()

    def look(*_):
        modes.add((folders.target / "private").stat().st_mode)

    folders.before_rsync = folders.after_writing = look
    await folders.copy()
    assert modes == {stat.S_IFDIR | 0o700}


async def test_a_folder_turned_symlink_after_the_scan_leads_nowhere(folders, way):
    fill(folders.source / "folder/below", 20)
    fill(folders.scratch / "outside/below", 1)
    before = trees.describe(folders.scratch / "outside")
    folders.send_by(way)

    def swap():
        if not (folders.source / "folder").is_symlink():
            shutil.rmtree(folders.source / "folder")
            (folders.source / "folder").symlink_to("../outside")

    folders.before_writing = swap
    await folders.copy()
    await folders.copy()
    assert trees.describe(folders.scratch / "outside") == before
    folders.assert_exact()


async def test_a_file_that_goes_after_the_scan_has_vanished_and_is_no_problem(folders, way):
    fill(folders.source, 2)
    folders.send_by(way)
    folders.before_writing = lambda: (folders.source / "0").unlink(missing_ok=True)
    result = await folders.copy()
    assert (result.vanished, result.problems) == (["/0"], [])


async def test_the_rsyncs_share_the_bandwidth_limit(folders):
    fill(folders.source, 60)
    folders.send_by("rsync")
    limits = set()
    folders.before_rsync = lambda argv: limits.update(w for w in argv if w.startswith("--bwlimit"))
    await folders.copy(bytes_per_second=3 * trees.MIB)
    assert limits == {"--bwlimit=1024"}


async def test_a_pass_is_flushed_once_and_only_then_counts_as_ended(folders, monkeypatch):
    fill(folders.source / "folder", 30)
    flushes = []

    def flush(_):
        folders.assert_exact()
        flushes.append(pass_has_ended(folders.inventories, folders.volume))

    monkeypatch.setattr(passes, "flush_filesystem", flush)
    await folders.copy()
    assert flushes == [False]
    assert pass_has_ended(folders.inventories, folders.volume)


async def test_any_name_gets_through_rsyncs_list_which_is_then_removed(folders):
    names = [os.fsdecode(name) for name in trees.NAMES]
    for name in names:
        (folders.source / name).write_text("text")
    folders.send_by("rsync")
    assert (await folders.copy()).problems == []
    assert sorted(path[1:] for each in folders.rsync_lists for path in each) == sorted(names)
    folders.assert_exact()
    assert not list(folders.scratch.glob("*-list"))


async def test_names_in_private_folders_are_on_no_command_line(folders):
    fill(folders.source / "private/secret", 20)
    (folders.source / "private").chmod(0o750)
    folders.send_by("rsync")
    words = []
    folders.before_rsync = words.extend
    await folders.copy()
    assert words
    assert not any("secret" in word for word in words)
    folders.assert_exact()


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
    folders.assert_exact()


@pytest.mark.parametrize("had_time_to_say", [True, False])
async def test_what_was_done_to_the_target_after_a_cut_is_undone(
    folders, monkeypatch, had_time_to_say, way
):
    fill(folders.source, 9)
    folders.send_by(way)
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
    folders.assert_exact()
