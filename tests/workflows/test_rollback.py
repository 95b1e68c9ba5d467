"""A rollback keeps the state that it leaves, and the snapshots that came later."""

import contextlib
import itertools
import json
import os
import shutil

import pytest

from tests.support.fakes.computer import Crash
from tests.support.fakes.lineage import Dataset, Lineage
from tests.workflows.test_recovery import AT, MOUNTED, WRITING, ignore, recovery_control_on
from zinstall.model.errors import Refused
from zinstall.planner.recovery.left_states import histories

ROOT, BOOT, BELOW = "rpool/ROOT/debian", "bpool/BOOT/debian", "rpool/ROOT/debian/var"
GOING = (ROOT, BOOT, BELOW)


@pytest.fixture(autouse=True)
def as_root_with_a_fast_clock(monkeypatch):
    seconds = itertools.count(1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr("steps.recover.rollback._stamp", lambda: f"20260101-{next(seconds):06}")


def with_history(folder):
    machine = Lineage(folder)
    machine.stored[ROOT].properties["compression"] = "zstd"
    machine.stored[BELOW] = Dataset({"mountpoint": "/var", "canmount": "on"})
    machine.stored[f"{ROOT}/new"] = Dataset({"mountpoint": "/new", "canmount": "on"}, "recent")
    for state in ("good", "later", "present"):
        for name in GOING:
            machine.stored[name].content = state
            if state != "present":
                machine.zfs_snapshot(f"{name}@{state}")
    return machine


def states(machine):
    return {machine.stored[name].content for name in GOING}


async def roll_back(machine, name, **options):
    recovery_control = recovery_control_on(machine)
    await recovery_control.mount(WRITING, ignore)
    end = await recovery_control.roll_back(await recovery_control.losses(name, **options), ignore)
    assert end.outcome == "done", end.text
    return recovery_control


def assert_is_one_whole_system(machine):
    mountable = {name for name, d in machine.stored.items() if d.properties["canmount"] != "off"}
    assert mountable == {*GOING, f"{ROOT}/new", "rpool/home"}
    assert (len(states(machine)), machine.boots) == (1, machine.stored[ROOT])
    assert machine.stored[ROOT].properties == {
        "mountpoint": "/",
        "canmount": "noauto",
        "compression": "zstd",
    }
    assert machine.stored[f"{ROOT}/new"].content == "recent"
    for name in GOING:
        kin = [d for n, d in machine.stored.items() if n == name or n.startswith(f"{name}-before")]
        assert "present" in {dataset.content for dataset in kin}
        assert {"good", "later"} <= {s.name for dataset in kin for s in dataset.snapshots}


async def test_the_left_state_and_later_snapshots_can_be_browsed_and_returned_to(scratch):
    machine = with_history(scratch)
    recovery_control = await roll_back(machine, "good")
    assert states(machine) == {"good"}
    assert MOUNTED.items() <= machine.mounts.items()
    assert_is_one_whole_system(machine)
    left = "before-rollback-20260101-000001"
    assert f"rollback {left}`" in str(recovery_control.journal().findings)
    assert [snapshot.name for snapshot in await recovery_control.snapshots()] == [
        "good",
        "later",
        left,
    ]
    await recovery_control.browse("later", f"{AT}-then", ignore)
    assert machine.mounts[f"{AT}-then"] == f"recovered-{ROOT}-{left}@later"
    with pytest.raises(Refused, match="a state that was left"):
        await recovery_control.losses("later", destroying=True)

    await roll_back(machine, left)
    assert states(machine) == {"present"}
    assert_is_one_whole_system(machine)
    assert machine.stored[ROOT].origin is None
    assert [s.name for s in machine.stored[ROOT].snapshots] == ["good", "later", left]


async def test_destroying_takes_an_answer_that_is_recorded(scratch):
    machine = with_history(scratch)
    before = set(machine.stored)
    recovery_control = await roll_back(machine, "good", destroying=True)
    assert (states(machine), set(machine.stored)) == ({"good"}, before)
    assert [s.name for s in machine.stored[ROOT].snapshots] == ["good"]
    assert recovery_control.journal().destroys_later


async def test_a_pools_top_dataset_is_not_rolled_back_unasked(scratch):
    machine = with_history(scratch)
    machine.stored["bpool"] = machine.stored.pop(BOOT)
    with pytest.raises(Refused, match=r"bpool is the top of its pool.*--destroy-later"):
        await roll_back(machine, "good")
    assert machine.stored[ROOT].content == "present"


def on_luks(machine, then):
    """The root pool is in the volume zinstall-22222222, and @good knows the volume `then`."""
    listing = json.loads(machine.lsblk())
    partition = listing["blockdevices"][0]["children"][0]
    partition |= {
        "children": [partition | {"name": "/dev/mapper/opened0", "type": "crypt"}],
        "fstype": "crypto_LUKS",
        "partlabel": "zinstall-rpool",
        "partuuid": "22222222-0000-4000-8000-000000000000",
    }
    machine.lsblk = lambda *_: json.dumps(listing)
    machine.files[f"recovered-{ROOT}@good"] = {"etc/crypttab": f"{then} UUID=1 none luks\n"}
    return machine


@pytest.mark.parametrize("destroying", [False, True])
async def test_a_snapshot_from_before_the_pools_luks_volume_is_refused(scratch, destroying):
    machine = on_luks(with_history(scratch), "zinstall-11111111")
    with pytest.raises(Refused, match=r"LUKS volumes changed.*browse good"):
        await roll_back(machine, "good", destroying=destroying)
    assert (states(machine), machine.mounts.keys() & MOUNTED) == ({"present"}, {*MOUNTED})
    assert not [source for source in machine.mounts.values() if "@" in source]


async def test_a_snapshot_that_unlocks_the_pool_mends_a_lost_crypttab(scratch):
    machine = on_luks(with_history(scratch), "zinstall-22222222")
    await roll_back(machine, "good")
    assert states(machine) == {"good"}


async def test_cut_at_any_change_the_next_mount_leaves_one_whole_system(scratch):
    whole = with_history(scratch / "whole")
    await roll_back(whole, "good")
    changing = ("snapshot", "clone", "promote", "rename", "set")
    moments = [n for n, argv in enumerate(whole.history) if argv[1] in changing]
    outcomes = set()
    for moment in moments:
        machine = with_history(scratch / str(moment))
        machine.crash_at = moment
        recovery_control = recovery_control_on(machine)
        await recovery_control.mount(WRITING, ignore)
        with contextlib.suppress(Crash):
            await recovery_control.roll_back(await recovery_control.losses("good"), ignore)
        assert machine.dead
        machine.reboot()
        shutil.rmtree(machine.host.path(AT))  # the folders that were made inside its mounts
        await recovery_control_on(machine).release(ignore)
        assert (await recovery_control_on(machine).mount(WRITING, ignore)).outcome == "done"
        assert_is_one_whole_system(machine)
        assert not [name for name in machine.stored if "after-rollback" in name]
        outcomes |= states(machine)
    assert outcomes == {"present", "good"}


async def test_a_scheduled_snapshot_of_an_unused_clone_rolls_nothing_back(scratch):
    machine, clone = with_history(scratch), f"{ROOT}-after-rollback-20260101-000001"
    machine.zfs_clone("-o", "canmount=off", "-o", "mountpoint=/", f"{ROOT}@good", clone)
    machine.zfs_snapshot(f"{clone}@hourly")
    assert (await recovery_control_on(machine).mount(WRITING, ignore)).outcome == "done"
    assert (states(machine), clone in machine.stored) == ({"present"}, False)


def test_a_recursive_snapshot_of_a_left_state_is_not_the_systems():
    stamp = "before-rollback-20260101-000001"
    left = f"p/root-{stamp}"
    names = ["p/root@a", f"{left}@b", f"{left}@{stamp}", f"{left}@daily", "p/root@b"]
    assert histories(names)["p/root"] == {"a": "p/root@a", "b": "p/root@b", stamp: names[2]}
