"""Extending the root pool. Positions and sizes are in MiB."""

import pytest

from tests.support.machines import GIB, MIB, blank_disks, codes, debian, found, plan_onto_all
from tests.support.one_disk import (
    cloud_image,
    converted,
    default_layout,
    places,
    reclaimed,
    reclaiming,
    sharing,
    with_disk,
)
from zinstall.planner.room.grow import plan_grow


def on_whole_disks(*sizes):
    """Converted at 100 GiB each, and then enlarged."""
    machine = debian(*blank_disks(len(sizes)))
    machine, record = converted(machine, plan_onto_all(machine))
    enlarged = (disk.but(size=size) for disk, size in zip(machine.disks[1:], sizes, strict=True))
    return machine.but(disks=tuple(enlarged)), record


def test_the_root_pool_takes_what_a_provider_has_added():
    machine, record = on_whole_disks(150 * GIB)
    plan = plan_grow(machine, record)
    job, (before,) = plan.require_job(), record.layout.disks
    assert places(job.layout.disks[0]) == places(before) | {"rpool": (4, 2562, 151030)}
    assert job.grown == {before.partition("rpool").guid: 99830 * MIB}
    assert (job.layout.disks[0].size, job.erased_disks) == (150 * GIB, ())
    assert found(plan, "growth") == [("note", "/dev/sdb4 grows from 97.5 GiB to 147 GiB.")]


@pytest.mark.parametrize("added", [0, 15 * MIB])
def test_a_disk_that_has_hardly_grown_is_left_alone(added):
    assert codes(plan_grow(*on_whole_disks(100 * GIB + added)), "blocker") == ["no-room"]


def test_a_partition_that_was_enlarged_by_hand_keeps_its_size():
    machine, record = on_whole_disks(150 * GIB)
    *others, root = machine.disks[0].partitions
    machine = with_disk(machine, children=(*others, root.but(size=151037 * MIB)))
    assert places(plan_grow(machine, record).layout.disks[0])["rpool"] == (4, 2562, 151037)


def test_a_mirror_with_one_enlarged_disk_is_told_that_it_gains_nothing_yet():
    plan = plan_grow(*on_whole_disks(100 * GIB, 150 * GIB))
    assert [disk.device for disk in plan.require_job().disks] == ["/dev/sdc"]
    assert "unequal-disks" in codes(plan, "note")


def test_a_degraded_pool_does_not_grow():
    machine, record = on_whole_disks(150 * GIB, 150 * GIB)
    root, boot = machine.zfs.imported
    root = root.but(members=(root.members[0], root.members[1].but(state="FAULTED")))
    plan = plan_grow(machine.but(zfs=machine.zfs.but(imported=(root, boot))), record)
    assert codes(plan, "blocker") == ["pool-degraded"]


def test_the_old_systems_swap_is_in_the_way_until_the_reclaim():
    machine, record = converted(default_layout(), sharing(default_layout()))
    assert codes(plan_grow(with_disk(machine, size=150 * GIB), record), "blocker") == ["no-room"]
    machine, record = reclaimed(machine, record, reclaiming(machine, record))
    grown = plan_grow(with_disk(machine, size=150 * GIB), record).layout.disks[0]
    assert places(grown)["rpool"] == (5, 3586, 150006)


def test_a_pool_that_lies_last_on_a_shared_disk_grows_at_once():
    machine, record = converted(cloud_image(), sharing(cloud_image()))
    grown = plan_grow(with_disk(machine, size=150 * GIB), record).layout.disks[0]
    assert (places(grown)["rpool"], grown.is_shared) == ((18, 53821, 99771), True)
