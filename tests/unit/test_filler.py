"""Files that the target lacks arrive exactly, and without rsync."""

import asyncio
import multiprocessing
import os
import random
import stat

import pytest

from tests.support import trees
from tests.support.fakes.computer import write_files
from tests.support.trees import IS_ROOT, MIB
from zinstall.transfer import filling

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")
MODES = (0o644, 0o600, 0o666, 0o777, 0o400, 0o4755, 0o2755, 0o6711, 0o2644, 0o1644)
OWNERS = ((0, 0), (7, 8), (0, 8), (7, 0), (0, 0))
NOBODY = 65534


@pytest.fixture(params=[0o022, 0o077, 0], ids=oct)
def umask(request):
    before = os.umask(request.param)
    filling._not_at_birth.cache_clear()
    yield
    os.umask(before)
    filling._not_at_birth.cache_clear()


def write_every_mode(folder, owners=((-1, -1),)):
    folder.mkdir(exist_ok=True)
    for number, owner in enumerate(owners):
        for mode in MODES:
            (path := folder / f"{number}-{mode:o}").write_text("text")
            os.chown(path, *owner)
            path.chmod(mode)


async def assert_filled(folders):
    result = await folders.copy()
    assert (result.problems, result.changing, result.vanished) == ([], [], [])
    assert folders.rsync_lists == []
    folders.assert_exact()


@pytest.mark.parametrize("workers", [1, 3])
async def test_sizes_around_one_write(folders, in_small_pieces, workers):
    folders.workers, rng = workers, random.Random(1)
    sizes = (0, 1, MIB - 1, MIB, MIB + 1, 2 * MIB, 5)
    for number, size in enumerate(sizes):
        (folders.source / str(number)).write_bytes(rng.randbytes(size))
    await assert_filled(folders)
    assert (folders.progress[-1].done, folders.progress[-1].files) == (sum(sizes), len(sizes))


async def test_short_reads_and_writes_lose_nothing(folders, monkeypatch):
    folders.workers, write, readv = 1, os.pwrite, os.readv
    (folders.source / "file").write_bytes(random.Random(1).randbytes(10_000))
    monkeypatch.setattr(os, "pwrite", lambda fd, data, at: write(fd, data[:700], at))
    monkeypatch.setattr(os, "readv", lambda fd, buffers: readv(fd, [buffers[0][:3000]]))
    await assert_filled(folders)


async def test_modes_arrive_whatever_the_umask(folders, umask):
    write_every_mode(folders.source)
    await assert_filled(folders)


@needs_root
async def test_mixed_owners_in_one_folder(folders, umask):
    write_every_mode(folders.source, OWNERS)
    await assert_filled(folders)


@needs_root
async def test_a_setgid_folder_in_the_target_passes_on_no_group(folders):
    os.chown(folders.source, 0, 8)
    folders.source.chmod(0o2775)
    await folders.copy()
    for folder in (folders.source, folders.source / "below"):
        write_every_mode(folder, OWNERS)
    os.chown(folders.source / "below", 0, 0)
    (folders.source / "below").chmod(0o755)
    await assert_filled(folders)


@needs_root
async def test_capabilities_and_acls_outlast_the_change_of_owner(folders):
    write_every_mode(folders.source, OWNERS[:2])
    for number, path in enumerate(trees.paths_in(folders.source)):
        if number % 2:
            os.setxattr(path, "security.capability", trees.capability(13))
        if number % 3:
            os.setxattr(path, "system.posix_acl_access", trees.acl(number))
    await assert_filled(folders)


async def test_symlinks_and_empty_folders(folders):
    (folders.source / "empty/but/for/folders").mkdir(parents=True)
    (folders.source / "void").mkdir(0o500)
    for name, place in {"folder": "empty", "dangling": "\udcff", "loop": "loop", "up": "/"}.items():
        (link := folders.source / name).symlink_to(place)
        os.utime(link, ns=(0, 123456789), follow_symlinks=False)
        if IS_ROOT:
            os.lchown(link, 7, 8)
    await assert_filled(folders)


@needs_root
@pytest.mark.parametrize("inherits", [False, True])
async def test_a_file_is_never_more_open_than_its_source(folders, monkeypatch, umask, inherits):
    write_every_mode(folders.source, OWNERS)
    write_files(folders.source, {"large": "x" * 2 * MIB, "guarded": "text"})
    (folders.source / "large").chmod(0o640)
    os.chown(folders.source / "guarded", 7, 8)
    os.setxattr(folders.source / "guarded", "system.posix_acl_access", trees.acl(5))
    folders.target.mkdir()
    if inherits:
        os.setxattr(folders.target, "system.posix_acl_default", trees.acl(9))
    folders.workers, states = 1, []

    def access(file):
        found = os.stat(file)
        acls = [os.getxattr(file, name) for name in os.listxattr(file) if "acl" in name]
        return found.st_mode, found.st_uid, found.st_gid, acls

    def watched(call):
        def look(fd, *rest, **options):
            if isinstance(fd, int) and stat.S_ISREG(os.fstat(fd).st_mode):
                states.append((os.fstat(fd).st_ino, access(fd)))
            return call(fd, *rest, **options)

        return look

    with monkeypatch.context() as patch:
        for name in ("write", "pwrite", "chown", "chmod", "setxattr", "removexattr", "utime"):
            patch.setattr(os, name, watched(getattr(os, name)))
        await assert_filled(folders)
    names = {path.stat().st_ino: path.name for path in folders.target.iterdir()}
    assert {inode for inode, _ in states} >= names.keys()
    for inode, state in states:
        if inode in names and stat.S_IMODE(state[0]) & ~stat.S_IRWXU:
            assert state == access(folders.source / names[inode]), names[inode]


@needs_root
def test_a_user_without_root_gets_all_but_the_owners(folders):
    write_every_mode(folders.source, [(NOBODY, NOBODY)])
    write_files(folders.source, {"locked/file": "text", "theirs": "text", "secret": "text"})
    (folders.source / "link").symlink_to("theirs")
    os.setxattr(folders.source / "theirs", "security.capability", trees.capability(13))
    for name, mode in {".": 0o755, "locked": 0o555, "secret": 0o600}.items():
        (folders.source / name).chmod(mode)
    os.chown(folders.scratch, NOBODY, NOBODY)

    def copy():
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
        result = asyncio.run(folders.copy())
        assert list(map(str, result.problems)) == ["/secret: Permission denied"]

    (process := multiprocessing.get_context("fork").Process(target=copy)).start()
    process.join()
    assert process.exitcode == 0
    assert trees.describe(folders.target) == {
        name: (mode, NOBODY, NOBODY, mtime, {}, *rest)
        for name, (mode, _, _, mtime, _, *rest) in trees.describe(folders.source).items()
        if name != "secret"
    }
