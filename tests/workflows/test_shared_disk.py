"""A conversion on the old system's own disk, and its abort. Positions and sizes are in MiB."""

import pytest

from tests.support.fakes.computer import GIB
from tests.support.fakes.shared_disk import DISK, ROOT, THEIRS, SharedDiskComputer
from tests.workflows.test_declared_commands import assert_as_shown

__all__ = ["assert_as_shown"]
BEFORE = {2: (1, 511), 1: (512, 16384), 3: (16896, 6144)}
SHRINK, FREE, NAMED = {"space": "shrink"}, {"space": "free"}, {"partitions": [f"{DISK}{THEIRS}"]}
SHRUNK = BEFORE | {1: (512, 8192), 6: (8705, 512), 7: (9217, 2048), 8: (11265, 5631)}


@pytest.fixture
def computer(computer, scratch):
    return SharedDiskComputer(scratch / "shared")


async def convert(control, way, **options):
    return await control.convert(target={"disks": [DISK], "has_backup": True, **way}, **options)


@pytest.mark.parametrize(
    ("way", "table"),
    [
        (SHRINK, SHRUNK),
        (FREE, BEFORE | {6: (23041, 512), 7: (23553, 2048), 8: (25601, 7159)}),
        (NAMED, {2: BEFORE[2], 1: BEFORE[1], 6: (16897, 512), 7: (17409, 2048), 8: (19457, 3583)}),
    ],
)
async def test_the_new_system_gets_its_room_and_the_old_one_stays(computer, control, way, table):
    end = await convert(control, way)
    assert end.outcome == "done", end.text
    assert computer.table() == table
    assert computer.filesystem_size == table[ROOT][1] * 1024**2
    assert [computer.partition(n)["fstype"] for n in sorted(table) if n != THEIRS] == (
        ["btrfs", "vfat", "vfat", "zfs_member", "zfs_member"]
    )
    assert computer.copy_of("home/owner/thesis.txt").read_text() == "the only copy\n"
    assert computer.firmware_entries == [computer.partition(6)["partuuid"]]
    assert computer.old_entry("0001").exists()


async def test_the_review_shows_what_is_run(control, fresh_files, assert_as_shown):
    assert (await convert(control, SHRINK, run={"restart_services": True})).outcome == "done"
    assert_as_shown(control)


async def test_nothing_changes_before_the_question_of_a_backup_is_answered(computer, control):
    end = await convert(control, SHRINK | {"has_backup": None})
    assert (end.outcome, end.question.key, computer.table()) == ("waiting", "backup", BEFORE)
    assert (await control.go_on(answer="no", until="partition")).outcome == "paused"
    assert control.state.load().job.room.has_backup is False


async def test_a_machine_that_was_unplugged_since_the_plan_is_not_changed(
    computer, control, monkeypatch
):
    await convert(control, SHRINK, until="prerequisites")
    monkeypatch.setattr("zinstall.probe.session.on_battery", lambda: True)
    assert "on its battery" in (await control.go_on()).text
    assert (computer.table(), computer.filesystem_size) == (BEFORE, 16 * GIB)


async def test_a_named_partition_that_was_reformatted_since_is_not_erased(computer, control):
    await convert(control, NAMED, until="prerequisites")
    computer.partition(THEIRS)["uuid"] = "something new"
    for _ in range(2):
        assert "no longer holds what you agreed to erase" in (await control.go_on()).text
    assert (computer.table(), computer.partition(THEIRS)["fstype"]) == (BEFORE, "xfs")


CRASHES = [
    ("shrink", "inside", "resize"),
    ("shrink", "inside", "partx"),
    ("shrink", "after", None),
    ("partition", "inside", "partx"),
    ("partition", "inside", "mkfs.vfat"),
    ("partition", "after", None),
]


async def test_a_run_that_crashes_again_and_again_makes_the_same_room(computer, control):
    control.crash_at(*CRASHES[0])
    assert (await convert(control, SHRINK)).outcome == "interrupted"
    for crash in CRASHES[1:]:
        control.crash_at(*crash)
        assert (await control.go_on()).outcome == "interrupted", crash
    assert (await control.go_on(until="pools")).outcome == "paused"
    assert computer.table() == SHRUNK


@pytest.mark.parametrize("crash", [*CRASHES, ("copy", "after", None), ("export", "before", None)])
async def test_an_abort_gives_the_room_back(computer, control, crash):
    entries = computer.image.primary_entries()
    control.crash_at(*crash)
    assert (await convert(control, SHRINK)).outcome == "interrupted"
    for _ in range(2):
        await control.abort(print)
        assert (computer.table(), computer.image.primary_entries()) == (BEFORE, entries)
        assert computer.filesystem_size == 16 * GIB
        assert (computer.pools, computer.firmware_entries) == ({}, [])
