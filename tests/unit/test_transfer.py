import mmap
import os
import random
import stat

import pytest

from tests.support import trees
from tests.support.folders import tick
from tests.support.seeds import seeds
from tests.support.trees import IS_ROOT, MIB
from zinstall.model.transfer import Volume
from zinstall.system.flags import APPEND_ONLY, IMMUTABLE, get_flags, set_flags
from zinstall.system.load import Crew
from zinstall.system.threads import Stop
from zinstall.transfer import clearing
from zinstall.transfer.survey import survey

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


@pytest.mark.parametrize("seed", seeds(6))
async def test_random_trees_arrive_exactly_through_changes(folders, seed):
    rng = random.Random(seed)
    trees.grow(rng, folders.source, 30)
    for _ in range(3):
        assert (await folders.copy()).problems == []
        assert trees.describe(folders.target) == trees.describe(folders.source)
        assert folders.differences() == {}
        tick()
        for _ in range(5):
            trees.change(rng, folders.source)


def keeping_times(path, action):
    before = path.lstat()
    action()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns), follow_symlinks=False)


def replace(path, make):
    keeping_times(path, lambda: (path.unlink(), make(path)))


FAULTS = {
    "content differs": ("file", trees.rewrite_invisibly),
    "size": ("file", lambda p: keeping_times(p, lambda: os.truncate(p, 0))),
    "mode": ("file", lambda p: p.chmod(p.stat().st_mode ^ 0o001)),
    "mtime is off by +0.000000001": (
        "file",
        lambda p: os.utime(p, ns=(0, p.stat().st_mtime_ns + 1)),
    ),
    "different ACL": ("file", lambda p: os.setxattr(p, "system.posix_acl_access", trees.acl(9999))),
    "different default ACL": (
        "folder",
        lambda p: os.setxattr(p, "system.posix_acl_default", trees.acl(9999)),
    ),
    "missing from the target": ("file", lambda p: p.unlink()),
    "a file in the source, a directory": ("file", lambda p: replace(p, os.mkdir)),
    "points elsewhere": ("link", lambda p: replace(p, lambda q: q.symlink_to("other"))),
    "holes are filled": (
        "sparse",
        lambda p: keeping_times(p, lambda: p.write_bytes(p.read_bytes())),
    ),
    "is a separate file": ("twin2", trees.separate),
    "is a hard link in the target": (
        "same2",
        lambda p: replace(p, lambda q: os.link(q.with_name("same1"), q)),
    ),
    "only in the target": ("extra", lambda p: p.touch()),
}
ROOT_FAULTS = {
    "owner": ("file", lambda p: os.chown(p, 5, 5)),
    "capabilities": ("file", lambda p: os.setxattr(p, "security.capability", trees.capability(1))),
    "extended attribute trusted.x": ("file", lambda p: os.setxattr(p, "trusted.x", b"1")),
    "device number": (
        "device",
        lambda p: replace(p, lambda q: os.mknod(q, stat.S_IFCHR | 0o600, os.makedev(240, 2))),
    ),
    "became immutable": ("file", lambda p: set_flags(p, IMMUTABLE)),
}


@pytest.mark.parametrize(
    "fault", [*FAULTS, *(pytest.param(name, marks=needs_root) for name in ROOT_FAULTS)]
)
async def test_every_planted_difference_is_caught_and_then_mended(folders, fault):
    rng = random.Random(fault)
    trees.grow(rng, folders.source, 15)
    home = rng.choice(trees.of_kind(folders.source, stat.S_ISDIR))
    for name in ("file", "twin1", "same1", "same2", "sparse"):
        (home / name).write_text("text")
        os.utime(home / name, ns=(0, 10**18))
    os.truncate(home / "sparse", 4 * MIB)
    os.link(home / "twin1", home / "twin2")
    (home / "folder").mkdir()
    (home / "link").symlink_to("file")
    if IS_ROOT:
        os.mknod(home / "device", stat.S_IFCHR | 0o600, os.makedev(240, 1))
    await folders.copy()
    tick()
    name, plant = (FAULTS | ROOT_FAULTS)[fault]
    relative = home.relative_to(folders.source) / name
    keeping_times((folders.target / relative).parent, lambda: plant(folders.target / relative))

    found = folders.differences()

    assert list(found) == [f"/{relative}"]
    assert fault in found[f"/{relative}"]
    assert (folders.differences(content=False) == {}) == (fault == "content differs")
    await folders.copy()
    assert folders.differences() == {}


async def test_swapped_directories_arrive(folders):
    for name in ("left", "rite"):
        (folders.source / name).mkdir()
        (folders.source / name / "file").write_text(name)
        os.utime(folders.source / name / "file", ns=(0, 0))
    await folders.copy()
    for old, new in (("left", "aside"), ("rite", "left"), ("aside", "rite")):
        (folders.source / old).rename(folders.source / new)
    await folders.copy()
    assert (folders.target / "left/file").read_text() == "rite"


async def test_further_writes_to_a_mapped_page_arrive(folders):
    (folders.source / "database").write_bytes(b"0" * 100)
    with (folders.source / "database").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0:1] = b"1"
        tick()
        await folders.copy()
        memory[0:1] = b"2"
    await folders.copy()
    assert (folders.target / "database").read_bytes()[:1] == b"2"


@pytest.mark.parametrize("inventory", ["kept", "lost", "damaged"])
async def test_what_has_arrived_is_not_copied_again(folders, monkeypatch, inventory):
    trees.grow(random.Random(1), folders.source, 20)
    tick()
    await folders.copy()
    inodes = [path.lstat().st_ino for path in trees.paths_in(folders.target)]
    database = next((folders.scratch / "inventories").iterdir())
    if inventory == "kept":
        monkeypatch.setattr(clearing, "same_content", None)  # nor is it read again
    else:
        database.unlink() if inventory == "lost" else database.write_bytes(b"garbage" * 999)
    assert (await folders.copy()).files == 0
    assert [path.lstat().st_ino for path in trees.paths_in(folders.target)] == inodes


@needs_root
async def test_flags_are_applied_last_and_lifted_to_copy_again(folders):
    sealed, diary = folders.source / "sealed", folders.source / "sealed/diary"
    sealed.mkdir()
    diary.write_text("one\n")
    set_flags(diary, APPEND_ONLY)
    set_flags(sealed, IMMUTABLE)
    await folders.copy()
    with diary.open("a") as file:
        file.write("two\n")
    await folders.copy()
    assert (folders.target / "sealed/diary").read_text() == "one\ntwo\n"
    assert (get_flags(folders.target / "sealed"), get_flags(folders.target / "sealed/diary")) == (
        IMMUTABLE,
        APPEND_ONLY,
    )
    set_flags(sealed, 0)
    sealed.rename(folders.source / "open")
    await folders.copy()
    assert os.listdir(folders.target) == ["open"]


@pytest.mark.parametrize("name", [os.fsdecode(name) for name in trees.NAMES[2:9]])
async def test_exclusions_are_anchored_and_literal(folders, name):
    (folders.source / "home").mkdir()
    for each in map(os.fsdecode, trees.NAMES):
        (folders.source / each).touch()
        (folders.source / "home" / each).touch()
    await folders.copy()
    folders.volume = folders.volume.but(left_out=(name,))
    await folders.copy()
    assert trees.describe(folders.source).keys() - trees.describe(folders.target).keys() == {name}
    assert folders.differences() == {}


async def test_room_is_freed_before_anything_is_written(folders):
    (folders.target / "z/deep").mkdir(parents=True)
    (folders.target / "z/deep/bulk").touch()
    (folders.source / "new").touch()
    seen = []
    folders.before_writing = lambda: seen.append(os.listdir(folders.target))
    await folders.copy()
    assert seen == [[]]


async def test_read_only_folders_do_not_stop_a_pass(folders):
    locked = folders.source / "locked"
    locked.mkdir()
    (locked / "file").write_text("one")
    locked.chmod(0o555)
    await folders.copy()
    tick()
    trees.rewrite_invisibly(locked / "file")
    await folders.copy()
    assert trees.describe(folders.target) == trees.describe(folders.source)


async def test_another_volume_is_left_alone(folders):
    (folders.target / "child").mkdir(parents=True)
    (folders.target / "child/theirs").touch()
    folders.volume = folders.volume.but(untouched=("child",))
    await folders.copy()
    assert (folders.target / "child/theirs").exists()


async def test_without_delete_nothing_is_lost(folders):
    (folders.source / "clash").write_text("a file here")
    (folders.target / "clash").mkdir(parents=True)
    (folders.target / "clash/precious").touch()
    (folders.target / "extra").touch()
    result = await folders.copy(delete=False)
    assert [problem.path for problem in result.problems] == ["/clash"]
    assert [path.name for path in trees.paths_in(folders.target)] == ["clash", "precious", "extra"]


def test_the_survey_counts_blocks_and_names_split_links(folders):
    for name in ("one", "two"):
        (folders.source / name).mkdir()
    (folders.source / "one/tiny").write_bytes(b"x" * 200)
    (folders.source / "one/lastlog").touch()
    os.truncate(folders.source / "one/lastlog", 2**40)
    for name in ("one/again", "two/across"):
        os.link(folders.source / "one/tiny", folders.source / name)
    volumes = [
        Volume(name=f"/{name}", source=str(folders.source / name), target="/t")
        for name in ("one", "two")
    ]
    result = survey(volumes, 4096, Crew(1, 1), lambda _: None, Stop())
    assert 4096 < result.sizes["/one"] < 12_000
    assert [finding.code for finding in result.findings] == ["split-link"]
    assert "/two/across = /one/again" in result.findings[0].message


@pytest.mark.parametrize("seed", seeds(3))
def test_the_survey_is_the_same_with_any_number_of_workers(folders, monkeypatch, seed):
    monkeypatch.setattr("zinstall.transfer.survey.TURN_SECONDS", 0)
    one, two = folders.source / "one", folders.source / "two"
    for top in (one, two):
        top.mkdir()
        trees.grow(random.Random(seed), top, 60)
    for number, path in enumerate(trees.of_kind(one, stat.S_ISREG)):
        os.link(path, two / f"across-{number}")
    volumes = [Volume(name=f"/{top.name}", source=str(top), target="/t") for top in (one, two)]
    alone, together = (survey(volumes, 4096, Crew(n, n), lambda _: None, Stop()) for n in (1, 4))
    assert together == alone
    assert alone.entries == len(trees.paths_in(folders.source))
    assert [finding.code for finding in alone.findings] == ["split-link"]


@needs_root
async def test_flags_are_never_set_through_a_symlink(folders, way):
    for folder in (folders.source / "new", folders.scratch / "outside"):
        folder.mkdir()
        (folder / "file").touch()
    set_flags(folders.source / "new/file", IMMUTABLE)
    folders.send_by(way)

    def swap():
        (folders.source / "new").rename(folders.scratch / "away")
        (folders.source / "new").symlink_to(folders.scratch / "outside")

    folders.before_writing = swap
    await folders.copy()
    assert get_flags(folders.scratch / "outside/file") == 0


async def test_a_folder_that_was_closed_to_its_owner_arrives_once_it_opens(folders):
    (folders.source / "closed").mkdir()
    (folders.source / "closed/file").touch()
    (folders.source / "closed").chmod(0)
    await folders.copy()
    (folders.source / "closed").chmod(0o755)
    assert (await folders.copy()).problems == []
    assert folders.differences() == {}
