"""The system goes on from bookmarks, so that a destination which is away takes none of its room."""

import time

import pytest

from tests.workflows.test_backup import DISK, HOME, assert_replicated, converted
from zinstall.model.backup import CHANGED


def backups_on_the_system(zfs):
    own = (name for name in zfs.stored if name.startswith(("rpool/", "bpool/")))
    return {name for name in own if any(tag.startswith("backup-") for tag in zfs.names(name))}


async def test_the_system_keeps_one_bookmark_and_no_snapshot(computer, control):
    zfs, backups = await converted(computer)
    for _ in range(3):
        assert (await backups.back_up(DISK)).outcome == "done"
        assert (backups_on_the_system(zfs), zfs.marks("rpool/home")) == (
            set(),
            zfs.names(HOME)[-1:],
        )


async def test_an_older_common_snapshot_costs_no_later_backup(computer, control):
    zfs, backups = await converted(computer)
    zfs.zfs_snapshot("rpool/home@install")
    expected = ["install"]
    for own in ([], [], ["monday", "tuesday"], []):
        zfs.zfs_snapshot(*(f"rpool/home@{name}" for name in own))
        assert (await backups.back_up(DISK)).outcome == "done"
        expected += [*own, *zfs.marks("rpool/home")]
        assert zfs.names(HOME) == expected
    assert len(zfs.sent) == len({*zfs.sent})


async def test_snapshots_arrive_in_their_order_although_the_clock_went_back(
    computer, control, monkeypatch
):
    zfs, backups = await converted(computer)
    expected = []
    for name in ("first", "second"):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: 4 * 10**9)
            zfs.zfs_snapshot(f"rpool/home@{name}")
        assert (await backups.back_up(DISK)).outcome == "done"
        expected += [name, *zfs.marks("rpool/home")]
    assert (zfs.names(HOME), computer.count("syncoid", HOME)) == (expected, 0)
    assert_replicated(computer, zfs)


async def test_without_its_bookmark_a_backup_asks_before_it_rolls_back(computer, control):
    zfs, backups = await converted(computer)
    zfs.zfs_snapshot("rpool/home@install")
    await backups.back_up(DISK)
    before = zfs.names(HOME)
    zfs.stored["rpool/home"].bookmarks.clear()
    end = await backups.back_up(DISK)
    assert (end.question.key, before[-1] in end.question.details[0]) == (CHANGED, True)
    assert zfs.names(HOME) == before


async def test_a_pool_without_bookmarks_keeps_the_last_snapshot(computer, control):
    zfs, backups = await converted(computer)
    zfs.without_bookmarks.add("bpool")
    for _ in range(3):
        assert (await backups.back_up(DISK)).outcome == "done"
    copies = zfs.names("bpool-backup/BOOT/debian")
    assert (len(copies), zfs.names("bpool/BOOT/debian")) == (3, copies[-1:])
    assert {name.partition("/")[0] for name in backups_on_the_system(zfs)} == {"bpool"}


async def test_the_owners_bookmarks_stay(computer, control):
    zfs, backups = await converted(computer)
    zfs.zfs_snapshot("rpool/home@backup-mine")
    zfs.zfs_bookmark("rpool/home@backup-mine", "rpool/home#backup-mine")
    for _ in range(2):
        await backups.back_up(DISK)
    await backups.forget("rpool-backup")
    assert zfs.marks("rpool/home") == ["backup-mine"]


@pytest.mark.parametrize(
    ("node", "word"), [("replicate", HOME), ("prune", "bookmark"), ("prune", "destroy")]
)
async def test_a_cut_in_a_later_backup_never_loses_the_way_on(computer, control, node, word):
    zfs, backups = await converted(computer)
    zfs.zfs_snapshot("rpool/home@install")
    await backups.back_up(DISK)
    before = zfs.names(HOME)
    backups.crash_at(node, "inside", word)
    assert (await backups.back_up(DISK)).outcome == "interrupted"
    computer.boot_converted()
    assert (await backups.go_on()).outcome == "done"
    assert_replicated(computer, zfs)
    assert (zfs.names(HOME)[:2], backups_on_the_system(zfs)) == (before, set())
    assert len(zfs.sent) == len({*zfs.sent})
