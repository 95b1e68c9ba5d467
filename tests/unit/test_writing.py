"""The workers that write new files wait, report and give up, and leave nothing half written."""

import asyncio
import errno
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time

import pytest

from tests.support import trees
from tests.support.fakes.computer import write_files
from tests.support.seeds import seeds
from tests.support.trees import MIB
from zinstall.model.errors import Failure
from zinstall.transfer import filling, meter, passes, stalls, writing
from zinstall.transfer.changes import Scanner
from zinstall.transfer.complaints import CHANGED
from zinstall.transfer.inventory import inventory_path, opened
from zinstall.transfer.listing import PATH_MAX
from zinstall.transfer.record import FILLED, UNCHECKED
from zinstall.transfer.scan import NEVER

LEASE_HOLDER = """
import fcntl, os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(os.open(sys.argv[1], os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
signal.sigwait([signal.SIGIO])
time.sleep(0.3)
"""


@pytest.fixture(params=[1, 3], ids=["one worker", "forks"])
def crew(request, folders, in_small_pieces):
    folders.workers = request.param


def write_large(folders, count, size, holes=0):
    for number in range(count):
        (path := folders.source / f"large-{number}").write_bytes(b"x" * size)
        os.truncate(path, size + holes)


def partial_files(folders):
    source = trees.describe(folders.source)
    found = trees.describe(folders.target).items()
    return [name for name, state in found if name != "." and state != source.get(name)]


@pytest.mark.parametrize("holes", [0, 8 * MIB])
async def test_a_cancelled_pass_leaves_nothing_partial(folders, crew, holes):
    write_large(folders, 3, 3 * MIB, holes)
    copying = asyncio.create_task(folders.copy(bytes_per_second=MIB // 16))
    async with asyncio.timeout(30):
        while len(list(folders.target.glob(".zinstall.*"))) < folders.workers:
            await asyncio.sleep(0.01)
    copying.cancel()
    await asyncio.wait([copying])
    assert (copying.cancelled(), os.listdir(folders.target)) == (True, [])
    await folders.copy()
    folders.assert_exact()


@pytest.mark.parametrize("size", [MIB // 2 + 1, 3 * MIB])
async def test_a_full_target_holds_only_whole_files(folders, mounts, crew, size):
    mounts.new(folders.target, options="size=4M")
    write_large(folders, 10, size)
    result = await folders.copy()
    assert (result.target_full, partial_files(folders)) == (True, [])
    missing = set(os.listdir(folders.source)) - set(os.listdir(folders.target))
    assert {problem.path[1:] for problem in result.problems} == missing


@pytest.mark.parametrize("size", [100, 2 * MIB])
async def test_a_file_that_shrinks_as_it_is_read_is_left_for_the_next_pass(
    folders, monkeypatch, size
):
    write_large(folders, 1, size)
    folders.workers, readv = 1, os.readv

    def shrink_and_read(*arguments):
        os.truncate(folders.source / "large-0", size - 1)
        return readv(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, "readv", shrink_and_read)
        result = await folders.copy()
    assert (result.problems, list(map(str, result.changing))) == ([], [f"/large-0: {CHANGED}"])
    assert os.listdir(folders.target) == []
    await folders.copy()
    folders.assert_exact()


async def test_a_file_whose_close_fails_is_named_and_removed(folders, monkeypatch):
    write_large(folders, 1, 100)
    folders.workers, close = 1, os.close

    def fail_late(fd):
        path = os.readlink(f"/proc/self/fd/{fd:d}")
        close(fd)
        if path == str(folders.target / "large-0"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch:
        patch.setattr(os, "close", fail_late)
        result = await folders.copy()
    assert list(map(str, result.problems)) == ["/large-0: Input/output error"]
    assert os.listdir(folders.target) == []


@pytest.mark.parametrize("holes", [0, 8 * MIB])
@pytest.mark.parametrize("since", ["before the scan", "after the scan"])
async def test_a_file_under_a_write_lease_is_waited_for(folders, since, holes):
    write_large(folders, 1, 100, holes)
    holders = []

    def lease():
        argv = [sys.executable, "-c", LEASE_HOLDER, folders.source / "large-0"]
        holders.append(subprocess.Popen(argv, stdout=subprocess.PIPE))
        assert holders[0].stdout.readline() == b"held\n"

    try:
        if since == "before the scan":
            lease()
        else:
            folders.before_writing = lease
        result = await folders.copy()
    finally:
        for holder in holders:
            holder.kill()
            holder.communicate()
    assert (result.problems, result.changing) == ([], [])
    folders.assert_exact()


@pytest.mark.parametrize(("count", "size"), [(32, MIB // 8), (2, 2 * MIB)])
async def test_the_workers_share_the_bandwidth_limit(folders, crew, count, size):
    write_large(folders, count, size)
    times = []
    folders.before_writing = folders.after_writing = lambda: times.append(time.monotonic())
    await folders.copy(bytes_per_second=8 * MIB)
    assert times[1] - times[0] >= 0.5
    folders.assert_exact()


async def test_progress_moves_within_one_large_file(folders, monkeypatch):
    monkeypatch.setattr(meter, "_INTERVAL", 0)
    monkeypatch.setattr(writing, "_LOOK_SECONDS", 0.01)
    write_large(folders, 1, 6 * MIB)
    await folders.copy(bytes_per_second=8 * MIB)
    reports = [(each.done, each.files) for each in folders.progress if each.total]
    assert len({done for done, files in reports if done and not files}) >= 2
    assert (reports, reports[-1]) == (sorted(reports), (6 * MIB, 1))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stalls, "NOTICE_SECONDS", 0.3)
    monkeypatch.setattr(stalls, "RESTART_SECONDS", 0.8 / stalls.MOST_STALLS)
    monkeypatch.setattr(writing, "_LOOK_SECONDS", 0.01)


async def test_a_worker_that_stands_still_is_named_and_given_up(
    folders, crew, impatient, monkeypatch
):
    write_files(folders.source, dict.fromkeys([*"abcdef", "stuck"], "text"))
    open_source = filling._open_source

    def hang(folder, name):
        time.sleep(1.6 if name == b"stuck" else 0)
        return open_source(folder, name)

    monkeypatch.setattr(filling, "_open_source", hang)
    with pytest.raises(Failure, match="stands still at /stuck"):
        await folders.copy()
    assert sum("s at /stuck." in warning for warning in folders.warnings) == 1


async def test_waiting_for_the_bandwidth_limit_is_no_standstill(folders, impatient):
    write_large(folders, 1, MIB)
    assert (await folders.copy(bytes_per_second=MIB * 3 // 4)).problems == []
    folders.assert_exact()


@pytest.mark.parametrize("kind", ["plain", "sparse", "linked", "pipe"])
async def test_a_path_that_only_the_source_can_hold_is_refused(folders, kind):
    folders.target = folders.scratch / "a-target-with-a-longer-name"
    folders.volume = folders.volume.but(target=str(folders.target))
    deep = folders.source
    while (room := PATH_MAX - 2 - len(str(deep))) > 250:
        (deep := deep / ("d" * 200)).mkdir()
    (deep / "short").write_text("text")
    long = deep / ("n" * room)
    if kind == "pipe":
        os.mkfifo(long)
    elif kind == "linked":
        os.link(deep / "short", long)
    else:
        long.write_text("text")
        os.truncate(long, 8 * MIB if kind == "sparse" else 4)
    for _ in range(2):
        (problem,) = (await folders.copy()).problems
        assert problem.path == f"/{long.relative_to(folders.source)}"
        assert problem.what == os.strerror(errno.ENAMETOOLONG)
        assert os.listdir(folders.target / deep.relative_to(folders.source)) == ["short"]


@pytest.mark.parametrize("seed", seeds(3))
async def test_the_scans_shortcut_for_ordinary_files_changes_no_decision(
    folders, monkeypatch, seed
):
    trees.grow(random.Random(seed), folders.source, 80)
    monkeypatch.setattr(passes, "racy_from", lambda: NEVER)

    async def decisions():
        shutil.rmtree(folders.inventories, ignore_errors=True)
        folders.volume = folders.volume.but(target=tempfile.mkdtemp(dir=folders.scratch) + "/new")
        folders.rsync_lists.clear()
        result = await folders.copy()
        with opened(inventory_path(folders.inventories, folders.volume)) as inventory:
            marks = dict(inventory.execute("SELECT folder, marks FROM records"))
        return result, marks, sorted(map(sorted, folders.rsync_lists))

    folders.workers = 1
    with_shortcut = await decisions()
    assert any(UNCHECKED | FILLED in marks for marks in with_shortcut[1].values())
    monkeypatch.setattr(Scanner, "_is_ordinary", lambda *_: False)
    assert await decisions() == with_shortcut
