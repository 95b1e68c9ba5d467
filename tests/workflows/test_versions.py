"""The earlier versions of files and folders, and copying one back."""

import os

import pytest

from tests.support.fakes.environments import MOUNTS, roll_back, upgraded
from zinstall.model.errors import BadInput, Failure, Refused

FOLDER = "/home/owner"
THESIS = f"{FOLDER}/thesis.txt"


@pytest.fixture
def machine(on_zfs):
    for day, (name, text) in enumerate({"mon": "one", "tue": "one", "wed": "two"}.items()):
        on_zfs.write({THESIS: text})
        os.utime(on_zfs.host.path(THESIS), (day, day))
        on_zfs.zfs_snapshot(f"rpool/home@{name}")
    return on_zfs


async def listed(machine, path):
    return [(v.snapshot, v.is_current) for v in await machine.control.versions(path)]


async def test_the_same_content_is_one_version(machine):
    assert await listed(machine, THESIS) == [("tue", False), ("wed", True)]
    assert await listed(machine, f"{FOLDER}/never") == []
    assert machine.mounts == MOUNTS


async def test_a_deleted_folder_comes_back_in_its_place(machine):
    machine.tree.remove(THESIS)
    machine.host.path(FOLDER).rmdir()
    versions = await machine.control.versions(FOLDER)
    assert [(v.kind, v.is_current) for v in versions] == [("folder", False)] * 3
    with pytest.raises(BadInput, match=f"no folder {FOLDER}"):
        await machine.control.restore(THESIS, "wed")
    assert await machine.control.restore(FOLDER, "wed") == FOLDER
    assert (machine.tree.read(THESIS), machine.host.path(THESIS).stat().st_mtime) == ("two", 2)


async def test_nothing_is_overwritten(machine):
    assert await machine.control.restore(THESIS, "mon") == f"{THESIS}.mon"
    machine.tree.link(f"{FOLDER}/dangling", "nowhere")
    for to in (None, THESIS, FOLDER, f"{FOLDER}/dangling"):
        with pytest.raises(Refused, match="nothing is overwritten"):
            await machine.control.restore(THESIS, "mon", to)
    assert machine.tree.names(FOLDER) == ["dangling", "thesis.txt", "thesis.txt.mon"]
    assert (machine.tree.read(THESIS), machine.tree.read(f"{THESIS}.mon")) == ("two", "one")


async def test_a_file_that_appears_during_the_copy_is_not_overwritten(machine, monkeypatch):
    mount = machine.mount

    def mount_and_write(*words):
        machine.write({f"{THESIS}.mon": "new work"})
        return mount(*words)

    monkeypatch.setattr(machine, "mount", mount_and_write)
    with pytest.raises(Refused, match="nothing is overwritten"):
        await machine.control.restore(THESIS, "mon")
    assert machine.tree.read(f"{THESIS}.mon") == "new work"


@pytest.mark.parametrize(
    ("path", "snapshot", "failing", "error"),
    [
        (THESIS, "sun", None, BadInput),
        (f"{FOLDER}/never", "mon", None, BadInput),
        ("", "mon", None, BadInput),
        (THESIS, "mon", ("mv",), Failure),
    ],
)
async def test_a_restore_that_fails_leaves_nothing(machine, path, snapshot, failing, error):
    machine.failing = failing
    with pytest.raises(error):
        await machine.control.restore(path, snapshot)
    assert (machine.tree.names(FOLDER), machine.mounts) == (["thesis.txt"], MOUNTS)


async def test_after_a_rollback_the_left_environment_has_versions_too(on_zfs):
    await roll_back(await upgraded(on_zfs), "good")
    on_zfs.boot()
    assert dict(await listed(on_zfs, "/etc/issue")) == {"debian@good": True, "debian": False}
    assert on_zfs.tree.read(await on_zfs.control.restore("/etc/issue", "debian")) == "broken"
