"""Taking, keeping, comparing and destroying the saved states of a running system."""

import os

import pytest

from tests.support.fakes.computer import KERNEL
from tests.support.fakes.environments import BOOTS, ROOTS, roll_back, upgraded
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.planner.environments import places
from zinstall.system.apt import DPKG_LOCK
from zinstall.system.lock import try_lock


async def by_name(machine):
    return {state.name: state for state in await machine.control.states()}


async def test_a_snapshot_is_a_pair_and_reaches_the_menu(on_zfs):
    state = await on_zfs.control.take("good")
    assert (state.name, state.why, state.kernel) == ("good", "by hand", KERNEL)
    assert on_zfs.below(ROOTS) == on_zfs.below(BOOTS) == ["debian", "debian@good"]
    assert (places.SCRIPT, "refresh", "debian@good") in on_zfs.history
    with pytest.raises(BadInput, match="already"):
        await on_zfs.control.take("good")


async def test_snapshots_without_a_name_never_collide(on_zfs):
    assert len({(await on_zfs.control.take()).name for _ in range(3)}) == 3


@pytest.mark.parametrize("parent", [ROOTS, BOOTS])
async def test_no_half_is_left_if_the_other_cannot_be_taken(on_zfs, parent):
    on_zfs.failing = ("snapshot", f"{parent}/debian@good")
    with pytest.raises(Failure, match="out of space"):
        await on_zfs.control.take("good")
    assert on_zfs.below(ROOTS) == on_zfs.below(BOOTS) == ["debian"]


async def test_nothing_is_saved_or_rolled_back_in_the_middle_of_an_upgrade(on_zfs):
    await on_zfs.control.take("good")
    lock = try_lock(on_zfs.host.path(DPKG_LOCK))
    for work in (on_zfs.control.take("torn"), roll_back(on_zfs, "good")):
        with pytest.raises(Refused, match="apt or dpkg is running"):
            await work
    os.close(lock)
    assert on_zfs.below(ROOTS) == ["debian", "debian@good"]


async def test_a_system_without_its_grub_dataset_is_not_touched(on_zfs):
    on_zfs.umount("-R", "/boot/grub")
    on_zfs.publish()
    with pytest.raises(Refused, match="/boot"):
        await on_zfs.control.take("good")
    assert on_zfs.below(ROOTS) == ["debian"]


async def test_a_comparison_has_packages_and_files_but_no_other_datasets(on_zfs):
    on_zfs.write({"/etc/gone": ""})
    await upgraded(on_zfs)
    on_zfs.tree.remove("/etc/gone")
    comparison = await on_zfs.control.compare("good")
    assert [(p.name, p.then, p.now) for p in comparison.packages] == [
        ("bash", "5.2", "5.3"),
        ("vim", None, "9"),
    ]
    files = {f.path: f.change for f in comparison.files if "/lib/" not in f.path}
    assert files == {
        "/boot/vmlinuz-7.0.1-amd64": "added",
        "/etc/gone": "removed",
        "/etc/issue": "changed",
    }


@pytest.mark.parametrize("name", ["spare", "debian-good"])
async def test_a_kept_state_cannot_be_destroyed_until_that_is_undone(on_zfs, name):
    control = on_zfs.control
    await roll_back(await upgraded(on_zfs), "good")
    await roll_back(on_zfs, "debian")
    await control.take("spare")
    for _ in range(2):
        await control.keep(name)
    with pytest.raises(Refused, match="kept for good"):
        await control.destroy(name)
    await control.keep(name, for_good=False)
    await control.destroy(name)
    assert (await by_name(on_zfs)).keys() == {"debian", "good", "spare", "debian-good"} - {name}
    assert on_zfs.below(ROOTS) == on_zfs.below(BOOTS)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("debian", "is running"),
        ("debian-good", "what the next boot starts"),
        ("good", "debian-good is made from good"),
        ("safe", "may fall back"),
        ("sent", "has a hold"),
        ("debian-other", "data lies below it"),
    ],
)
async def test_what_is_needed_is_not_destroyed(on_zfs, name, cause):
    for snapshot in ("good", "safe", "sent", "other"):
        await on_zfs.control.take(snapshot)
    for snapshot in ("other", "good"):
        await roll_back(on_zfs, snapshot)
    on_zfs.arm(fallback="debian@safe")
    on_zfs.zfs_hold("backup", f"{BOOTS}/debian@sent")
    on_zfs.add(f"{ROOTS}/debian-other/data")
    before = set(on_zfs.stored)
    with pytest.raises(Refused, match=cause):
        await on_zfs.control.destroy(name)
    assert set(on_zfs.stored) == before


async def test_a_left_environment_hands_the_snapshots_that_others_need_to_an_heir(on_zfs):
    control = on_zfs.control
    for snapshot in ("first", "second", "late"):
        on_zfs.write({"/etc/issue": snapshot})
        await control.take(snapshot)
    for snapshot in ("second", "first"):
        await roll_back(on_zfs, snapshot)
    on_zfs.boot()
    await control.keep("late")
    with pytest.raises(Refused, match="late is kept"):
        await control.destroy("debian")
    await control.keep("late", for_good=False)
    before = set(on_zfs.stored)
    assert await control.destroy("debian", only_check=True) == ["late"]
    assert set(on_zfs.stored) == before

    assert await control.destroy("debian") == ["late"]
    left = {"debian-first", "debian-second", "debian-second@first", "debian-second@second"}
    assert set(on_zfs.below(ROOTS)) == set(on_zfs.below(BOOTS)) == left
    assert on_zfs.stored[f"{ROOTS}/debian-first"].origin == f"{ROOTS}/debian-second@first"
