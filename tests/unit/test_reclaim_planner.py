"""What a reclaim removes, and where the pools end up. Positions and sizes are in MiB."""

import pytest

from tests.support.machines import GIB, codes, disk, found, mount, plan_for
from tests.support.one_disk import (
    DISK,
    SHARED_LOADERS,
    beside_windows,
    cloud_image,
    converted,
    default_layout,
    efi,
    laid_out,
    lvm_layout,
    mbr_layout,
    partition,
    places,
    reclaimed,
    reclaiming,
    separate_home,
    sharing,
    swap,
    with_disk,
    with_spare_partitions,
)
from zinstall.model.leftovers import Leftover
from zinstall.model.machine import Session
from zinstall.model.system_record import Known
from zinstall.planner.room.pictures import picture_line
from zinstall.planner.room.reclaim import front_of
from zinstall.planner.source.leftovers import uncopied_storage
from zinstall.planner.storage.erasing import UNCOPIED, guarded
from zinstall.planner.storage.partitions import plan_partitions


def after(machine, *choices, **tables):
    return converted(machine, sharing(machine, *choices, **tables))


def onto_a_second_disk(machine, **tables):
    machine = machine.but(disks=(*machine.disks, disk("/dev/sdb")))
    return converted(machine, plan_for(machine, **tables))


def numbers(listed):
    return sorted(place.number for place in listed)


def test_the_pools_move_to_the_front_and_then_grow():
    machine, record = after(default_layout())
    plan = reclaiming(machine, record)
    job = plan.require_job()
    assert numbers(job.reclaiming.going) == [1, 2, 3]
    assert job.reclaiming.members == {"rpool": "10010", "bpool": "10020"}
    assert job.reclaiming.old_efi == (machine.disks[0].partitions[0].partition_uuid,)
    assert places(front_of(job))["rpool"] == (5, 3586, 46846)
    assert job.layout_before.disks[0].partitions == record.layout.disks[0].partitions
    assert list(map(picture_line, plan.pictures)) == [
        "now       | EFI | ext4 49.2 GiB | EFI |bpool| swap|    rpool    | swap|",
        "mirrored  | EFI |bpool| swap|  rpool  | EFI |bpool| swap| rpool | free|",
        "after     | EFI |bpool| swap|              rpool 96.5 GiB             |",
    ]


@pytest.mark.parametrize(
    "machine", [default_layout, separate_home, lvm_layout, mbr_layout, cloud_image]
)
def test_the_result_is_the_layout_of_a_whole_disk(machine):
    machine, record = after(machine())
    home = reclaiming(machine, record).require_job().home
    swap_size = record.layout.swap.size if record.layout.swap else 0
    usual = home.but(partitions=plan_partitions(100 * GIB, 0, "", swap_size))
    assert (places(home), home.is_shared) == (places(usual), False)


@pytest.mark.parametrize("loaders", [SHARED_LOADERS, None], ids=["a vendor's", "unreadable"])
def test_an_efi_partition_that_has_to_stay_does_not_keep_the_pools_from_moving(loaders):
    job = reclaiming(*after(default_layout()), loaders).require_job()
    assert (numbers(job.reclaiming.going), job.moves, job.home.is_shared) == ([2, 3], True, True)
    assert places(job.home)["rpool"][1:] == (4098, 98294)


def test_pools_that_lie_before_the_old_system_stay_and_grow():
    machine = laid_out(efi(), 40 * GIB, partition(2, 50 * GIB, "ext4", "/"), swap(3))
    machine, record = after(machine, "free")
    job = reclaiming(machine, record, SHARED_LOADERS).require_job()
    assert (job.moves, job.disks) == (False, ())
    assert places(job.home) == places(record.layout.disks[0]) | {"rpool": (9, 4098, 98294)}


def test_pools_that_are_too_large_to_move_stay_as_they_are():
    machine, record = after(beside_windows(30 * GIB, 60 * GIB, used=29 * GIB), "free")
    plan = reclaiming(machine, record, SHARED_LOADERS)
    assert (plan.require_job().layout, numbers(plan.job.reclaiming.going)) == (
        record.layout,
        [5, 6],
    )
    assert "no-growth" in codes(plan, "warning")


def test_windows_keeps_its_partitions_and_the_efi_partition_that_it_shares():
    machine, record = after(beside_windows(), "free")
    plan = reclaiming(machine, record, SHARED_LOADERS)
    job = plan.require_job()
    assert numbers(job.reclaiming.going) == [5, 6]
    assert [signature.split(":")[0] for signature in job.reclaiming.disk.signatures] == [
        "ext4",
        "swap",
    ]
    assert places(job.home) == {
        "efi": (6, 43538, 512),
        "bpool": (11, 44050, 2048),
        "swap": (12, 46098, 1024),
        "rpool": (13, 47122, 53759),
    }
    assert all(f"{DISK}{number} " in found(plan, "staying")[0][1] for number in (1, 2, 3, 4))


def test_after_two_disks_the_old_one_is_retired_whole():
    machine, record = onto_a_second_disk(default_layout())
    job = reclaiming(machine, record).require_job()
    assert (job.layout, job.home, job.reclaiming.takes_all) == (record.layout, None, True)
    assert (numbers(job.reclaiming.going), len(job.reclaiming.old_efi)) == ([1, 2, 3], 1)


def test_after_two_disks_windows_stays_on_the_old_one():
    job = reclaiming(*onto_a_second_disk(beside_windows()), SHARED_LOADERS).require_job()
    assert (numbers(job.reclaiming.going), job.reclaiming.takes_all) == ([5, 6], False)


def test_retiring_the_disk_that_a_bios_starts_is_warned_of():
    assert "bios-order" in codes(reclaiming(*onto_a_second_disk(mbr_layout())), "warning")


@pytest.mark.parametrize(
    ("machine", "encryption", "overwritten", "tail"),
    [
        (default_layout, "none", [], False),
        (default_layout, "native", [1, 2, 3], True),
        (lvm_layout, "native", [1, 2], False),
    ],
)
def test_what_lay_in_the_clear_is_overwritten_beside_an_encrypted_pool(
    machine, encryption, overwritten, tail
):
    plan = reclaiming(*after(machine(), pool={"encryption": encryption})).require_job().reclaiming
    assert (numbers(plan.overwritten), plan.overwrites_tail) == (overwritten, tail)


@pytest.mark.parametrize("machine", [default_layout, mbr_layout])
def test_a_second_reclaim_finds_nothing(machine):
    machine, record = after(machine())
    again = reclaiming(*reclaimed(machine, record, reclaiming(machine, record)))
    assert (again.job, codes(again, "blocker")) == (None, ["no-old-system"])


def test_it_is_refused_on_the_old_system():
    _, record = after(default_layout())
    assert codes(reclaiming(default_layout(), record), "blocker") == ["not-converted"]


def test_it_is_refused_while_the_old_system_is_mounted():
    machine, record = after(default_layout())
    plan = reclaiming(machine.but(mounts=(*machine.mounts, mount("/mnt", f"{DISK}2"))), record)
    assert "is mounted at /mnt" in found(plan, "disk-unusable")[0][1]


def test_it_is_refused_on_battery():
    machine, record = after(default_layout())
    plan = reclaiming(machine.but(session=Session(on_battery=True)), record)
    assert codes(plan, "blocker") == ["battery"]


def test_a_partition_that_was_reformatted_since_is_not_the_old_systems():
    machine, record = after(separate_home())
    parts = machine.disks[0].partitions
    parts = (p.but(uuid="another") if p.partition_number == 4 else p for p in parts)
    job = reclaiming(with_disk(machine, children=tuple(parts)), record).require_job()
    assert numbers(job.reclaiming.going) == [1, 2, 3]


def test_no_consent_stands_in_for_the_commit():
    machine, record = after(default_layout())
    plan = guarded(
        reclaiming(machine, record), Known(system=record, awaits_commit=True), [UNCOPIED]
    )
    assert codes(plan, "blocker") == ["uncommitted"]


def test_what_was_never_copied_is_listed_and_takes_a_consent():
    machine, record = after(default_layout())
    excluded = Leftover(kind="excluded", names=("/srv/films",), uuids=record.sources["/"])
    plan, known = reclaiming(machine, record), Known(system=record, leftovers=(excluded,))
    ((level, text),) = found(guarded(plan, known, ()), UNCOPIED)
    assert level == "blocker"
    assert "excluded paths: /srv/films" in text
    assert "--erase-uncopied" in text
    assert codes(guarded(plan, known, [UNCOPIED]), "blocker") == []


@pytest.mark.parametrize(
    "machine", [beside_windows(), with_spare_partitions()], ids=["Windows", "without a signature"]
)
def test_partitions_that_stay_are_not_held_against_it(machine):
    conversion = sharing(machine, "free")
    leftovers = tuple(uncopied_storage(machine, conversion.job.origin, conversion.selection))
    machine, record = converted(machine, conversion)
    plan = guarded(reclaiming(machine, record), Known(system=record, leftovers=leftovers), ())
    assert leftovers
    assert found(plan, UNCOPIED) == []
