"""What a live system does to its files neither stops a pass nor leads it astray."""

import asyncio
import contextlib
import os
import random
import stat
import sys
import threading
import time

import pytest

from tests.support import trees
from tests.support.fakes.computer import write_files
from tests.support.folders import tick
from tests.support.seeds import seeds
from tests.support.trees import MIB
from zinstall.cli.console.folder_arguments import folder_volume
from zinstall.cli.copy import copy_until_settled
from zinstall.model.errors import Failure
from zinstall.system.runner import Runner
from zinstall.transfer import compare, rsync, stalls
from zinstall.transfer.filling import Filler
from zinstall.transfer.listing import SourceAndTarget


async def once_large_is_on_its_way(folders, action):
    while not any(path.stat().st_size for path in folders.target.glob(".*")):
        await asyncio.sleep(0.01)
    action()


def replacing(make):
    return lambda source: ((source / "small").unlink(), make(source / "small"))


MISHAPS = {
    "cut short": lambda source: os.truncate(source / "large", 10),
    "a pipe": replacing(os.mkfifo),
    "a socket": replacing(lambda path: os.mknod(path, stat.S_IFSOCK)),
    "a folder": replacing(os.mkdir),
    "a symlink": replacing(lambda path: path.symlink_to("nowhere")),
}


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_file_that_changes_during_the_writing_arrives_as_it_is_now(
    folders, monkeypatch, mishap, way
):
    fill = Filler.fill  # The large file must come first, as it does for rsync.
    monkeypatch.setattr(Filler, "fill", lambda own, folder, names: fill(own, folder, sorted(names)))
    (folders.source / "large").write_bytes(b"x" * 3 * MIB)
    (folders.source / "small").write_text("text")
    folders.send_by(way)
    acting = once_large_is_on_its_way(folders, lambda: MISHAPS[mishap](folders.source))
    copying = copy_until_settled(folders.copier(bytes_per_second=3 * MIB), folders.volume)
    result, _ = await asyncio.wait_for(asyncio.gather(copying, acting), 60)
    assert (result.problems, result.vanished) == ([], [])
    folders.assert_exact()


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_a_file_that_changes_after_the_scan_arrives_as_it_is_now(folders, mishap, way):
    write_files(folders.source, {"large": "x" * 2 * MIB, "small": "text"})
    folders.send_by(way)
    due = [MISHAPS[mishap]]
    folders.before_writing = lambda: due and due.pop()(folders.source)
    result = await asyncio.wait_for(copy_until_settled(folders.copier(), folders.volume), 60)
    assert (result.problems, result.vanished, due) == ([], [], [])
    folders.assert_exact()


async def test_a_pipe_that_is_gone_again_does_not_hold_rsync(folders, monkeypatch):
    (folders.source / "large").write_bytes(b"x" * 3 * MIB)
    (small := folders.source / "small").write_text("text")
    folders.send_by("rsync")
    look = rsync._may_be_pipe

    def look_too_late(*arguments):
        if small.is_fifo() and arguments[1] == "small":
            small.unlink()
            small.write_text("a file again")
        return look(*arguments)

    monkeypatch.setattr(rsync, "_may_be_pipe", look_too_late)
    acting = once_large_is_on_its_way(folders, lambda: MISHAPS["a pipe"](folders.source))
    copying = copy_until_settled(folders.copier(bytes_per_second=3 * MIB), folders.volume)
    await asyncio.wait_for(asyncio.gather(copying, acting), 60)
    assert (folders.target / "small").read_text() == "a file again"
    folders.assert_exact()


async def test_time_follows_the_data_and_not_the_holes(folders):
    lastlog = folders.source / "new/deep/lastlog"
    write_files(folders.source, {"new/deep/other": "text"})
    with lastlog.open("wb") as file:
        for offset in (0, 2**39, 2**40):
            file.seek(offset)
            file.write(b"login")
    os.link(lastlog, folders.source / "twin")
    for _ in range(2):
        result = await asyncio.wait_for(folders.copy(), 30)
        assert (result.problems, folders.differences()) == ([], {})
        assert result.size < MIB > (folders.target / "twin").stat().st_blocks * 512
        os.truncate(lastlog, 2**41)


async def test_a_sparse_file_whose_mode_changes_is_not_written_again(folders):
    (folders.source / "image").write_text("text")
    os.truncate(folders.source / "image", 2**40)
    await folders.copy()
    inode = (folders.target / "image").stat().st_ino
    (folders.source / "image").chmod(0o600)
    await folders.copy()
    assert ((folders.target / "image").stat().st_ino, folders.differences()) == (inode, {})


@pytest.fixture
def recursion_limit():
    """Lower than usual, since rsync takes ten seconds to go a thousand folders down."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(300)
    yield sys.getrecursionlimit()
    sys.setrecursionlimit(usual)


async def test_a_hard_link_deeper_than_python_recurses_arrives(folders, recursion_limit):
    deep = folders.source
    for _ in range(recursion_limit):
        (deep := deep / "d").mkdir()
    (deep / "file").touch()
    os.link(deep / "file", deep / "twin")
    folders.workers = 1
    assert ((await folders.copy()).problems, folders.differences()) == ([], {})


@pytest.mark.parametrize("target", ["missing", "open", "open by its ACL", "another user's"])
async def test_the_copy_is_never_more_open_than_its_source(folders, target):
    write_files(folders.source, {"secret": "text"})
    folders.source.chmod(0o750)
    if target != "missing":
        folders.target.mkdir(0o755 if target == "open" else 0o750)
    if target == "open by its ACL":
        os.setxattr(folders.target, "system.posix_acl_access", trees.acl(7))
        folders.target.chmod(0o750)
    if target == "another user's":
        if not trees.IS_ROOT:
            pytest.skip("needs root")
        os.chown(folders.target, 7, 7)
    seen = []
    folders.before_writing = folders.after_writing = lambda: seen.append(folders.target.stat())
    await folders.copy()
    assert [(stat.S_IMODE(each.st_mode), each.st_uid) for each in seen] == [
        (0o700, os.getuid())
    ] * 2
    folders.assert_exact()


async def test_an_rsync_that_stands_still_is_named_restarted_and_given_up(folders, monkeypatch):
    monkeypatch.setattr(stalls, "NOTICE_SECONDS", 0.05)
    monkeypatch.setattr(stalls, "RESTART_SECONDS", 0.5)
    monkeypatch.setattr(rsync, "_LOOK_SECONDS", 0.01)
    (folders.source / "stuck").touch()
    folders.send_by("rsync")

    async def hang(_runner, _command, _stdin, on_output, _routine):
        on_output(f"send_files(1, {folders.source}/stu".encode())
        on_output(b"ck)\n")
        await asyncio.Event().wait()

    monkeypatch.setattr(Runner, "_execute", hang)
    with pytest.raises(Failure, match="stands still at /stuck"):
        await folders.copy()
    assert sum("s at /stuck." in warning for warning in folders.warnings) == stalls.MOST_STALLS


@pytest.mark.usefixtures("in_small_pieces")
async def test_a_scan_or_a_comparison_that_stands_still_is_named(folders, monkeypatch):
    monkeypatch.setattr(stalls, "NOTICE_SECONDS", 0.1)
    write_files(folders.source, {"quick/file": "text", "slow/file": "text"})
    read, same_content = SourceAndTarget.read, compare.same_content

    def slowly(is_slow):
        time.sleep(0.6 if is_slow else 0)

    with monkeypatch.context() as patch:
        patch.setattr(
            SourceAndTarget, "read", lambda s, f: slowly(f.relative == b"slow") or read(s, f)
        )
        await folders.copy()
    assert any("s at /slow." in warning for warning in folders.warnings)
    monkeypatch.setattr(
        compare, "same_content", lambda *all: slowly(b"/slow/" in all[0]) or same_content(*all)
    )
    assert folders.differences() == {}
    assert any("s at /slow/file." in warning for warning in folders.warnings)


def in_sight(root, mounts):
    return {
        name: found
        for name, found in trees.describe(root).items()
        if not any(f"{name}/".startswith(f"{mount}/") for mount in mounts)
    }


@pytest.mark.usefixtures("in_small_pieces")
@pytest.mark.parametrize("seed", seeds(3))
async def test_nothing_outside_the_target_changes_among_mounts_links_and_renames(
    folders, mounts, seed
):
    rng, outside = random.Random(seed), folders.scratch / "outside"
    source, target = folders.source, folders.target
    trees.grow(rng, source, 25)
    # The outside and the target begin with the source's names, so that they clash everywhere.
    for twin in (outside, target):
        trees.grow(random.Random(seed), twin, 25)
        trees.grow(rng, twin, 8)
    places = [outside, *trees.of_kind(outside, stat.S_ISDIR)]
    for side in (source, target):
        for path in rng.sample(trees.of_kind(side, stat.S_ISREG), 2):
            path.unlink()
            path.symlink_to(rng.choice([*places, source, target]))
    folder = rng.choice(trees.of_kind(source, stat.S_ISDIR))
    link = target / folder.relative_to(source)
    if link.is_dir():
        link.rename(target / "was-here")
        link.symlink_to(rng.choice([*places, folder]))
    mounted = {}
    for side in (source, target, source, target):
        free = [
            p for p in trees.of_kind(side, stat.S_ISDIR) if not any(map(p.is_relative_to, mounted))
        ]
        place = rng.choice([*free, side / f"only-{len(mounted)}"])
        if any(inner.is_relative_to(place) for inner in mounted):
            continue
        mounts.bind(rng.choice(places), place) if rng.random() < 0.7 else mounts.new(place)
        mounted[place] = outside / f"view-{len(mounted)}"
    for place, view in mounted.items():
        mounts.mount(view, "--bind", "--make-private", place)
    before = trees.describe(outside)

    def rename(*_):
        movable = [
            path
            for path in trees.paths_in(source)
            if not any(path.is_relative_to(m) or m.is_relative_to(path) for m in mounted)
        ]
        if movable:
            (path := rng.choice(movable)).rename(source / f"moved-{rng.random()}")
            if rng.random() < 0.5:
                path.symlink_to(rng.choice(places))

    folders.before_writing = folders.before_rsync = rename
    for _ in range(2):
        folders.volume = folder_volume(str(source), str(target), True)
        await folders.copy()
        assert trees.describe(outside) == before
    folders.before_writing = folders.before_rsync = lambda *_: None
    for place in reversed(mounted):
        if place.is_relative_to(target):
            mounts.unmount(place)
    tick()
    original = trees.describe(source)
    folders.volume = folder_volume(str(source), str(target), True)
    assert (await folders.copy()).problems == []
    assert (trees.describe(outside), trees.describe(source)) == (before, original)
    skipped = folders.volume.untouched
    assert in_sight(target, skipped) == in_sight(source, skipped)


@pytest.mark.usefixtures("in_small_pieces")
@pytest.mark.parametrize("seed", seeds(1))
async def test_a_system_that_never_rests_causes_no_problem(folders, seed):
    rng, ended = random.Random(seed), threading.Event()
    trees.grow(rng, folders.source, 40)
    folders.holder = "one worker"

    def work():
        for _ in range(400):
            with contextlib.suppress(OSError, IndexError):
                trees.change(rng, folders.source)
            if ended.wait(0.01):
                break

    (worker := threading.Thread(target=work)).start()
    try:
        for _ in range(2):
            assert (await folders.copy()).problems == []
            folders.verdict()
    finally:
        ended.set()
        worker.join()
    tick()
    result = await folders.copy()
    assert (result.problems, result.changing, result.vanished) == ([], [], [])
    folders.assert_exact()
    assert folders.verdict().differences == []
