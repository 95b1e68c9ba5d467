"""Reclaiming the old system's room, and growing. Positions and sizes are in MiB."""

from unittest.mock import AsyncMock

import pytest

from tests.support.fakes.computer import GIB
from tests.support.fakes.shared_disk import DISK, OLD_EFI, THEIRS
from tests.support.machines import ATTACH_ID, MIB
from tests.workflows.test_declared_commands import assert_as_shown
from tests.workflows.test_shared_disk import FREE, SHRINK, SHRUNK, computer, convert
from zinstall.control.first_boot import FirstBootControl
from zinstall.model.errors import Refused
from zinstall.model.event import Request
from zinstall.planner.room.grow import plan_grow
from zinstall.planner.storage.erasing import UNCOPIED, guarded

__all__ = ["assert_as_shown", "computer"]
RECLAIMED = {2: (2, 512), 4: (514, 2048), 5: (2562, 14334), THEIRS: SHRUNK[THEIRS]}


@pytest.fixture
def boot(computer, control, monkeypatch):
    monkeypatch.setattr("steps.common.members.POLL_SECONDS", 0)
    # The pretend computer cannot mount the old system, to look for later work there.
    monkeypatch.setattr(control, "look_at_old_system", AsyncMock(return_value=[]))

    async def boot(way=SHRINK, commits=True, **options):
        end = await convert(control, way, **options)
        assert end.outcome == "done", end.text
        computer.boot_converted()
        if commits:
            await FirstBootControl(control).make_default()

    return boot


async def reclaim(control):
    plan = await control.plan_reclaim(await control.probe(), DISK, ATTACH_ID)
    await control.begin(guarded(plan, await control.known(), [UNCOPIED]), ATTACH_ID, Request())
    return await control.ending()


async def grow(control):
    plan = plan_grow(await control.probe(), await control.existing_system())
    await control.begin(plan, ATTACH_ID, Request())
    return await control.ending()


async def assert_on(computer, control, efi, bpool, rpool):
    """The pools, the firmware, fstab and the record agree."""
    guids = [computer.partition(number)["partuuid"] for number in (efi, bpool, rpool)]
    members = [computer.pools[name].members for name in ("bpool", "rpool")]
    assert members == [[f"/dev/disk/by-partuuid/{guid}"] for guid in guids[1:]]
    assert computer.firmware_entries == guids[:1]
    fstab = computer.copy_of("etc/fstab").read_text()
    assert guids[0] in fstab or computer.partition(efi)["uuid"] in fstab
    (disk,) = (await control.existing_system()).layout.disks
    assert [partition.guid for partition in disk.partitions] == guids
    assert disk.partition("rpool").size == computer.partition(rpool)["size"]


async def test_the_pools_take_the_old_systems_place(computer, control, boot):
    await boot()
    end = await reclaim(control)
    assert end.outcome == "done", end.text
    assert computer.table() == RECLAIMED
    await assert_on(computer, control, 2, 4, 5)
    assert computer.pools["rpool"].properties["size"] == str(14334 * MIB)
    assert (computer.partition(THEIRS)["uuid"], computer.zeroed) == ("theirs", [])
    assert not computer.old_entry("0001").exists()


async def test_an_efi_partition_with_windowss_loader_stays(computer, control, boot):
    files = computer.files_on(computer.partition(OLD_EFI))
    computer.add_loader("0002", "EFI/Microsoft/Boot/bootmgfw.efi")
    await boot()
    assert (await reclaim(control)).outcome == "done"
    assert computer.table() == {
        OLD_EFI: SHRUNK[OLD_EFI],
        THEIRS: SHRUNK[THEIRS],
        4: (513, 512),
        5: (1025, 2048),
        9: (3073, 13823),
    }
    assert (files / "EFI/Microsoft/Boot/bootmgfw.efi").read_text() == "loader"
    assert [computer.old_entry(number).exists() for number in ("0001", "0002")] == [False, True]


@pytest.mark.parametrize("setback", [None, "crash", "abort"])
async def test_all_that_the_old_system_ever_had_is_overwritten_under_encryption(
    computer, control, boot, setback
):
    await boot(pool={"encryption": "native"}, passphrase="correct horse")
    if setback == "crash":
        control.crash_at("retire", "inside", f"--offset={3 * GIB}")
    elif setback == "abort":
        control.crash_at("resilver", "before")
    end = await reclaim(control)
    assert end.outcome == ("interrupted" if setback else "done")
    if setback == "crash":
        assert (await control.go_on()).outcome == "done"
    elif setback == "abort":
        await control.abort(print)
        assert (await reclaim(control)).outcome == "done"
    starts, ends = zip(*sorted(computer.zeroed), strict=True)
    assert (starts[0], starts[1:], ends[-1]) == (MIB, ends[:-1], 16896 * MIB)


async def test_nothing_is_reclaimed_before_the_commit(computer, control, boot):
    await boot(commits=False)
    with pytest.raises(Refused, match="not committed"):
        await reclaim(control)
    assert computer.table() == SHRUNK


@pytest.mark.parametrize("moment", ["inside", "after"])
async def test_a_crash_in_every_node_changes_nothing_of_the_end(computer, control, boot, moment):
    inside = {
        "retire": "partx",
        "partition": "mkfs.vfat",
        "pools": "attach",
        "resilver": "allocated",
        "scrub": "scrub",
        "boot": "efibootmgr",
        "detach": "sync",
        "release": "partx",
        "grow": "online",
    }
    await boot()
    for node, word in inside.items():
        control.crash_at(node, moment, word)
        end = await (reclaim(control) if node == "retire" else control.go_on())
        assert end.outcome == "interrupted", (node, end.text)
        computer.boot_converted()
    assert (await control.go_on()).outcome == "done"
    assert computer.table() == RECLAIMED
    await assert_on(computer, control, 2, 4, 5)


async def test_an_abort_leaves_the_pools_where_they_were_for_a_later_reclaim(
    computer, control, boot
):
    await boot()
    control.crash_at("resilver", "before")
    await reclaim(control)
    await control.abort(print)
    assert computer.table() == {number: SHRUNK[number] for number in (THEIRS, 6, 7, 8)}
    await assert_on(computer, control, 6, 7, 8)
    assert (await reclaim(control)).outcome == "done"
    assert sorted(computer.table().values()) == sorted(RECLAIMED.values())


async def test_a_pool_grows_with_its_disk(computer, control, boot):
    await boot(FREE)
    computer.enlarge(40 * GIB)
    assert (await grow(control)).outcome == "done"
    assert computer.table()[8] == (25601, 15351)
    assert computer.pools["rpool"].properties["size"] == str(15351 * MIB)
    await assert_on(computer, control, 6, 7, 8)


@pytest.mark.parametrize("begin", [reclaim, grow])
async def test_the_review_shows_what_is_run(computer, control, boot, assert_as_shown, begin):
    await boot(FREE if begin is grow else SHRINK)
    computer.enlarge(40 * GIB if begin is grow else 32 * GIB)
    assert (await begin(control)).outcome == "done"
    assert_as_shown(control)
