"""The inventory vouches only for the very target and files that were compared."""

import os
import shutil

import pytest

from tests.support import trees
from tests.support.fakes.computer import write_files
from tests.support.folders import OUTDATED, tick
from zinstall.system.host import Host
from zinstall.system.runner import CommandFailed, Result
from zinstall.transfer import clearing, passes, rsync
from zinstall.transfer.complaints import (
    NO_ROOM_FOR_ATTRIBUTES,
    may_come_of_a_change,
    read_complaints,
)
from zinstall.transfer.inventory import inventory_path, opened, pass_has_ended


def write_look_alikes(root):
    write_files(root, {"a/deep/file": "AAAA", "b/deep/file": "BBBB"})
    for path in trees.paths_in(root):
        os.utime(path, ns=(0, 0))
    tick()


def swap(root):
    for old, new in (("a", "aside"), ("b", "a"), ("aside", "b")):
        (root / old).rename(root / new)


async def cut_pass(folders, monkeypatch):
    with monkeypatch.context() as cut:
        cut.setattr(passes, "close_folders", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await folders.copy()


@pytest.mark.parametrize("last_pass", ["ended", "cut short"])
async def test_targets_that_take_turns_at_one_place_each_get_every_change(
    folders, monkeypatch, last_pass
):
    write_look_alikes(folders.source)
    await folders.copy()
    folders.target.rename(folders.scratch / "first")
    trees.rewrite_invisibly(folders.source / "a/deep/file")
    os.setxattr(folders.source / "b/deep/file", "system.posix_acl_access", trees.acl(6))
    tick()
    await (folders.copy() if last_pass == "ended" else cut_pass(folders, monkeypatch))
    shutil.rmtree(folders.target)
    (folders.scratch / "first").rename(folders.target)
    await folders.copy()
    folders.assert_exact()


async def test_a_target_that_was_rolled_back_gets_every_change(folders, mounts):
    image, earlier = folders.scratch / "disk.img", folders.scratch / "earlier.img"
    write_look_alikes(folders.source)
    mounts.image(image, folders.target)
    await folders.copy()
    mounts.unmount(folders.target)
    shutil.copy(image, earlier)
    trees.rewrite_invisibly(folders.source / "a/deep/file")
    tick()
    for disk in (image, earlier):
        mounts.mount(folders.target, "-o", "loop", disk)
        await folders.copy()
        folders.assert_exact()
        mounts.unmount(folders.target)


@pytest.mark.parametrize("last_pass", ["ended", "cut short"])
async def test_folders_swapped_in_the_target_are_put_right(folders, monkeypatch, last_pass):
    write_look_alikes(folders.source)
    await (folders.copy() if last_pass == "ended" else cut_pass(folders, monkeypatch))
    tick()
    swap(folders.target)
    await folders.copy()
    folders.assert_exact()


@pytest.mark.parametrize("back", ["during the pass", "after it", "after it was cut short"])
async def test_what_was_read_from_a_swapped_folder_is_not_trusted(folders, monkeypatch, back, way):
    write_look_alikes(folders.source)
    folders.send_by(way)
    folders.holder = "one worker"
    folders.before_writing = lambda: swap(folders.source)
    if back == "during the pass":
        folders.after_writing = lambda: swap(folders.source)
    if "cut" in back:
        await cut_pass(folders, monkeypatch)
    else:
        assert (await folders.copy()).has_moved
    if back != "during the pass":
        swap(folders.source)
    folders.before_writing = folders.after_writing = lambda: None
    assert (folders.target / "a/deep/file").read_text() == "BBBB"
    if "cut" not in back:
        faults = {fault.path: fault.what for fault in folders.verdict(content=False).differences}
        assert faults["/a/deep/file"] == "content differs"
    tick()
    await folders.copy()
    folders.assert_exact()


async def test_resuming_reads_nothing_again_unless_the_power_was_cut(folders, monkeypatch):
    write_look_alikes(folders.source)
    await cut_pass(folders, monkeypatch)
    read = []
    monkeypatch.setattr(clearing, "same_content", lambda *paths: read.append(paths) or True)
    await cut_pass(folders, monkeypatch)
    assert read == []
    monkeypatch.setattr(Host, "boot_id", "another")
    await folders.copy()
    assert len(read) == 2


async def test_an_inventory_of_the_first_release_vouches_for_nothing(folders):
    write_look_alikes(folders.source)
    await folders.copy()
    with opened(inventory_path(folders.inventories, folders.volume)) as database:
        database.execute("DROP TABLE copies")
    assert not pass_has_ended(folders.inventories, folders.volume)
    assert (await folders.copy()).files == 0


@pytest.mark.parametrize("name", ["user.x/system.y", "user.a/btrfs.b/c", "user.*", "user./"])
async def test_any_name_of_an_attribute_arrives(folders, name, way):
    if not trees.supports_attributes(folders.source):
        pytest.skip("no user attributes here")
    (folders.source / "file").touch()
    os.setxattr(folders.source / "file", name, b"1")
    folders.send_by(way)
    await folders.copy()
    assert os.getxattr(folders.target / "file", name) == b"1"


async def test_an_acl_that_cannot_be_set_is_named_although_another_file_vanished(
    folders, mounts, way
):
    mounts.new(folders.target, "ramfs")
    write_files(folders.source, {"guarded": "text", "brief": "text"})
    os.setxattr(folders.source / "guarded", "system.posix_acl_access", trees.acl(5))
    folders.send_by(way)
    folders.before_writing = lambda: (folders.source / "brief").unlink(missing_ok=True)
    result = await folders.copy()
    assert list(map(str, result.problems)) == ["/guarded: Operation not supported"]
    assert result.vanished == ["/brief"]


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize("kind", ["file", "folder", "sparse"])
async def test_attributes_that_are_too_large_are_not_a_full_target(folders, mounts, kind, is_new):
    mounts.image(folders.scratch / "disk.img", folders.target)
    write_files(folders.source, {"file": "text", "folder/file": "text", "sparse": ""})
    os.truncate(folders.source / "sparse", 2**30)
    if not is_new:
        await folders.copy()
    os.setxattr(folders.source / kind, "trusted.large", b"x" * 20_000)
    result = await folders.copy()
    assert list(map(str, result.problems)) == [f"/{kind}: {NO_ROOM_FOR_ATTRIBUTES}"]
    assert not result.target_full


@pytest.mark.parametrize("holes", [0, 2**30])
async def test_a_full_target_is_called_full(folders, mounts, holes, way):
    mounts.new(folders.target, options="size=1M")
    (folders.source / "large").write_bytes(b"x" * 2 * trees.MIB)
    os.truncate(folders.source / "large", 2 * trees.MIB + holes)
    folders.send_by(way)
    result = await folders.copy()
    assert (result.target_full, [each.path for each in result.problems]) == (True, ["/large"])
    left = {path.name: path.read_text() for path in folders.target.iterdir()}
    assert left == ({"large": OUTDATED} if way == "rsync" else {})


@pytest.mark.parametrize("status", [0, 23, 24])
def test_an_error_that_is_not_understood_is_a_failure(folders, status):
    stderr = f'rsync: something new went wrong\nfile has vanished: "{folders.source}/gone"\n'
    with pytest.raises(CommandFailed, match="something new went wrong"):
        rsync._outcome(folders.volume, "rsync", Result(status, err=stderr))


@pytest.mark.parametrize(
    "line",
    [
        "failed to re-read xattr user.long for d/made for two",
        'get_xattr_data: lgetxattr("{source}/d/made for two","user.long",40) returned 38',
    ],
)
def test_an_attribute_that_changes_as_it_is_read_is_put_down_to_its_file(folders, line):
    outcome = read_complaints(folders.volume, line.format(source=folders.source))
    assert (outcome.problems, outcome.not_understood) == (
        {b"d/made for two": "No data available"},
        [],
    )
    assert may_come_of_a_change("No data available")


def test_rsyncs_complaints_become_paths(folders):
    write_files(folders.source, {"big": "", "d/guarded": ""})
    stderr = (
        f'rsync: [sender] send_files failed to open "{folders.source}/a \\#012"b": c": '
        "Permission denied (13)\n"
        f'file has vanished: "{folders.source}/No space left on device"\n'
        "rsync: [receiver] set_acl: sys_acl_set_file(d/.guarded.Ab3dEf, ACL_TYPE_ACCESS): "
        "Operation not supported (95)\n"
        "rsync error: some files/attrs were not transferred (see previous errors) (code 23)\n"
    )
    outcome = read_complaints(folders.volume, stderr)
    assert outcome.problems == {
        b'a \n"b": c': "Permission denied",
        b"d/guarded": "Operation not supported",
    }
    assert (outcome.vanished, outcome.target_full) == ([b"No space left on device"], False)
    stderr = (
        f'rsync: [receiver] mkstemp "{folders.target}/.big.Ab3dEf" failed: '
        "No space left on device (28)\n"
    )
    outcome = read_complaints(folders.volume, stderr)
    assert (outcome.problems, outcome.target_full) == ({b"big": "No space left on device"}, True)
