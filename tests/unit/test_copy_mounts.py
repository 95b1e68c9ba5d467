"""A copy changes nothing outside its target, whatever is mounted or linked there."""

import json
import os
import random
import shutil

import pytest

from tests.support import trees
from tests.support.fakes.computer import write_files
from tests.support.folders import tick
from zinstall.cli.console.folder_arguments import folder_volume
from zinstall.model.errors import BadInput, Refused
from zinstall.system.confined import OTHER_MOUNT, mount_id, remove_tree
from zinstall.system.flags import IMMUTABLE, get_flags, set_flags
from zinstall.system.host import Host
from zinstall.system.mount_tree import MountTree, read_lines
from zinstall.transfer import prepare


@pytest.fixture
def places(folders, mounts):
    write_files(folders.source, {"docs/letter": "dear", "note": "kept"})
    write_files(folders.scratch, {"outside/precious": "the only copy"})
    folders.target.mkdir()
    return folders.source, folders.target, folders.scratch / "outside"


def as_the_command_does(folders):
    folders.volume = folder_volume(str(folders.source), str(folders.target), True).but(name="/")


def overlay(mounts, place, lower, upper):
    work = upper.with_name("work")
    for folder in (lower, upper, work):
        folder.mkdir(parents=True, exist_ok=True)
    return mounts.new(place, "overlay", f"lowerdir={lower},upperdir={upper},workdir={work}")


NESTINGS = {
    "the source bound in the target": lambda m, s, t: m.bind(s, t / "mnt"),
    "a part of the source bound in the target": lambda m, s, t: m.bind(s / "docs", t / "a/b"),
    "a folder above both bound in the target": lambda m, s, t: m.bind(s.parent, t / "all"),
    "a part of the target bound in the source": lambda m, s, t: (
        (t / "part").mkdir(),
        m.bind(t / "part", s / "mnt"),
    ),
    "the source an overlay on the target": lambda m, s, t: overlay(m, s, t / "low", s.parent / "u"),
    "the target an overlay into the source": lambda m, s, t: overlay(m, t, s.parent / "l", s / "u"),
    "the source an image in the target": lambda m, s, t: m.image(t / "disk.img", s),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_folders_that_lead_into_each_other_are_refused(folders, mounts, places, nesting):
    NESTINGS[nesting](mounts, *places[:2])
    with pytest.raises(BadInput, match="are nested"):
        as_the_command_does(folders)


@pytest.mark.parametrize("in_source", ["nothing", "symlink", "file", "folder", "empty folder"])
@pytest.mark.parametrize("mounted", ["before the command", "after its checks"])
async def test_a_bind_in_the_target_is_never_entered(folders, mounts, places, in_source, mounted):
    source, target, outside = places
    if in_source == "symlink":
        (source / "data").symlink_to(source / "docs")
    elif in_source == "empty folder":
        (source / "data").mkdir()
    elif in_source != "nothing":
        write_files(source, {"data" if in_source == "file" else "data/precious": "other"})
    as_the_command_does(folders)
    mounts.bind(outside, target / "data")
    if mounted == "before the command":
        as_the_command_does(folders)
    before = trees.describe(outside)
    result = await folders.copy()
    assert trees.describe(outside) == before
    assert (target / "docs/letter").read_text() == "dear"
    is_skipped = mounted == "before the command" and in_source in ("nothing", "empty folder")
    expected = [] if is_skipped else [f"/data: in the target: {OTHER_MOUNT}"]
    assert list(map(str, result.problems)) == expected
    assert list(folders.differences())[:1] == ([] if is_skipped else ["/data"])


async def test_a_file_bound_in_the_target_keeps_its_mode(folders, mounts, places):
    source, target, outside = places
    shutil.copy2(outside / "precious", source / "bound")
    (source / "bound").chmod(0o604)
    (target / "bound").touch()
    mounts.bind(outside / "precious", target / "bound")
    as_the_command_does(folders)
    before = trees.describe(outside)
    assert [problem.path for problem in (await folders.copy()).problems] == ["/bound"]
    assert trees.describe(outside) == before


def test_a_filesystem_of_the_target_is_filled_but_nothing_in_it_deleted(zinstall, mounts, places):
    source, target, _ = places
    write_files(mounts.new(target / "docs"), {"older/file": "stays"})
    zinstall("copy", source, target)
    assert (target / "docs/letter").read_text() == "dear"
    lines = zinstall("copy", source, target, "--delete", "--json", expect=1).splitlines()
    end = json.loads(lines[-1])
    assert [problem["path"] for problem in end["problems"]] == ["docs/older"]
    assert "deleting never crosses a mount" in end["problems"][0]["what"]
    assert (target / "docs/older/file").read_text() == "stays"


async def test_files_over_a_covered_mount_are_copied(folders, mounts, places):
    source, target, _ = places
    mounts.new(source / "docs/under")
    write_files(mounts.new(source), {"docs/under/file": "in sight"})
    as_the_command_does(folders)
    await folders.copy()
    assert trees.describe(target) == trees.describe(source)


async def test_a_source_that_is_unmounted_during_the_scan_empties_nothing(
    folders, mounts, places, monkeypatch
):
    source, target, _ = places
    write_files(mounts.new(source), {"docs/only-here": "text"})
    await folders.copy()
    scanner = prepare.Scanner
    monkeypatch.setattr(prepare, "Scanner", lambda *all: mounts.unmount(source) or scanner(*all))
    assert [problem.what for problem in (await folders.copy()).problems] == [OTHER_MOUNT]
    assert (target / "docs/only-here").exists()


@pytest.mark.parametrize("change", ["mode", "flags", "removal"])
async def test_names_outside_the_target_of_a_file_in_it_stay_as_they_are(folders, places, change):
    source, target, outside = places
    await folders.copy()
    os.link(target / "note", outside / "snapshot")
    tick()
    if change == "mode":
        (source / "note").chmod(0o600)
    elif change == "flags":
        set_flags(source / "note", IMMUTABLE)
    else:
        set_flags(outside / "snapshot", IMMUTABLE)
        (source / "note").unlink()
    before = trees.describe(outside), get_flags(outside / "snapshot")
    assert (await folders.copy()).problems == []
    assert (trees.describe(outside), get_flags(outside / "snapshot")) == before
    assert folders.differences() == {}


async def test_a_source_file_that_is_linked_into_the_target_keeps_its_flags(folders, places):
    source, target, _ = places
    os.link(source / "note", target / "note")
    set_flags(source / "note", IMMUTABLE)
    for _ in range(2):
        assert (await folders.copy()).problems == []
        assert get_flags(source / "note") == IMMUTABLE


def test_removing_a_tree_stops_at_a_mount_and_follows_no_symlink(mounts, places):
    source, _, outside = places
    (source / "link").symlink_to(outside)
    mounts.bind(outside, source / "docs/mnt")
    with pytest.raises(OSError, match=OTHER_MOUNT):
        remove_tree(source)
    mounts.unmount(source / "docs/mnt")
    remove_tree(source)
    assert (source.exists(), os.listdir(outside)) == (False, ["precious"])


@pytest.mark.parametrize("seed", range(5))
def test_the_mounts_in_sight_are_those_that_the_kernel_leads_to(scratch, mounts, seed):
    rng = random.Random(seed)
    for _ in range(12):
        mounts.new(scratch.joinpath(*rng.choices("ab", k=rng.randint(1, 3))))
    lines = read_lines(Host().read("/proc/self/mountinfo"))
    ours = [line for line in lines if line.target.startswith(f"{scratch}/")]
    reached = [x for x in ours if os.path.exists(x.target) and mount_id(x.target.encode()) == x.id]
    assert len(reached) < len(ours)
    assert MountTree(Host()).below(str(scratch)) == reached


@pytest.mark.parametrize(("name", "value"), [("_OPENAT2", 9999), ("_mount_field", lambda _: (0,))])
async def test_an_old_kernel_is_refused_before_anything_is_written(
    folders, control, monkeypatch, name, value
):
    monkeypatch.setattr(f"zinstall.system.confined.{name}", value)
    with pytest.raises(Refused, match=r"Linux 5\.8"):
        folder_volume(str(folders.source), str(folders.target), False)
    end = await control.convert()
    assert "Linux 5.8" in end.text
    assert not control.state.load().touched_disks
