"""Where the new system goes on a disk that it shares. Positions and sizes are in MiB."""

import pytest

from tests.support.machines import GIB, MIB, codes, found
from tests.support.one_disk import (
    DISK,
    beside_windows,
    bios_boot,
    cloud_image,
    default_layout,
    efi,
    guid,
    laid_out,
    lvm_layout,
    mbr_layout,
    partition,
    places,
    separate_home,
    sharing,
    with_spare_partitions,
)
from zinstall.model.room import Place, Resize, ShrunkVolume
from zinstall.model.survey import Survey
from zinstall.planner.checks.target import with_survey
from zinstall.planner.room.pictures import picture_line


def resize(before, after):
    return Resize(before=before * MIB, after=after * MIB)


def place(number, start, size):
    return Place(number=number, start=start * MIB, size=size * MIB)


def target_of(plan):
    (target,) = plan.require_job().layout.disks
    assert target.is_shared
    return target


def test_debians_default_layout_gives_up_half_of_its_root():
    plan = sharing(default_layout())
    assert places(target_of(plan)) == {
        "efi": (6, 50945, 512),
        "bpool": (7, 51457, 2048),
        "swap": (8, 53505, 1024),
        "rpool": (9, 54529, 46846),
    }
    shrink = plan.job.room.shrink
    assert (shrink.mount, shrink.uuid, shrink.boot_area) == ("/", guid("/dev/sda2"), "efi")
    assert (shrink.partition, shrink.partition_size) == (place(2, 513, 100862), 50431 * MIB)
    assert shrink.size == resize(100862, 50431)
    assert (target_of(plan).signatures, plan.layout.loaders) == ((), ("uefi",))
    assert "shrink-reboot" in codes(plan, "note")
    assert list(map(picture_line, plan.pictures)) == [
        "now       | EFI |                 ext4 98.5 GiB                 | swap|",
        "converted | EFI | ext4 49.2 GiB | EFI |bpool| swap|    rpool    | swap|",
        "reclaimed | EFI |bpool| swap|              rpool 96.5 GiB             |",
    ]


def test_a_fuller_root_keeps_what_it_needs():
    plan = sharing(default_layout(used=70 * GIB))
    assert plan.job.room.shrink.size == resize(100862, 70 * 1024 + 512)
    assert places(target_of(plan))["rpool"] == (9, 76290, 25085)
    assert "fit only if they compress well" in found(plan, "nearly-full")[0][1]


def test_a_separate_home_is_what_shrinks():
    shrink = sharing(separate_home()).require_job().room.shrink
    assert (shrink.mount, shrink.size, shrink.boot_area) == ("/home", resize(72190, 21244), "boot")


def test_encrypted_lvm_shrinks_layer_by_layer():
    plan = sharing(lvm_layout())
    shrink = plan.require_job().room.shrink
    assert (shrink.partition_size, shrink.luks_header) == (50428 * MIB, 16 * MIB)
    assert shrink.volume == ShrunkVolume(group="my-vg", name="root", physical=resize(101358, 50412))
    # What the label of 1 MiB and the swap of 1 GiB leave, in whole extents of 4 MiB.
    assert shrink.size == resize(100328, 49384)
    assert (shrink.boot_area, plan.layout.encryption) == ("boot", "native")


def test_btrfs_shrinks_without_a_reboot():
    plan = sharing(default_layout("btrfs"))
    shrink = plan.require_job().room.shrink
    assert (shrink.size, shrink.boot_area) == (resize(100862, 50431), None)
    assert not found(plan, "shrink-reboot")


@pytest.mark.parametrize("filesystem", ["xfs", "ext4"])
def test_unused_extents_are_given_up_without_touching_the_filesystem(filesystem):
    plan = sharing(lvm_layout(20 * GIB, filesystem, encrypted=False))
    shrink = plan.require_job().room.shrink
    assert (shrink.size, shrink.boot_area) == (resize(20480, 20480), None)
    assert shrink.volume.physical == resize(101374, 50428)


def test_an_mbr_becomes_a_gpt_and_its_logical_swap_lends_the_boot_area():
    plan = sharing(mbr_layout())
    room = plan.require_job().room
    assert (room.table_uuid, len(room.gpt_uuid)) == ("1234abcd", 36)
    assert (room.shrink.boot_area, room.shrink.swap.place) == ("swap", place(5, 101375, 1024))
    assert room.shrink.swap.uuid == guid("/dev/sda5")
    assert places(target_of(plan))["efi"] == (6, 50689, 512)
    assert plan.layout.starts_from_old_grub
    assert "becomes-gpt" in codes(plan, "warning")


@pytest.mark.parametrize("firmware", ["uefi", "bios"])
def test_in_a_cloud_image_the_old_efi_partition_stays_the_first(firmware):
    plan = sharing(cloud_image(firmware=firmware))
    assert places(target_of(plan)) == {
        "efi": (16, 51261, 512),
        "bpool": (17, 51773, 2048),
        "rpool": (18, 53821, 48571),
    }
    assert (plan.job.room.shrink.partition.number, plan.job.room.shrink.boot_area) == (1, "efi")


def test_a_partition_with_the_last_number_is_no_obstacle():
    machine = laid_out(bios_boot(128), efi(), partition(7, 99 * GIB, "ext4", "/"))
    assert [p.number for p in target_of(sharing(machine)).partitions] == [6, 8, 9]


@pytest.mark.parametrize(
    ("machine", "gain"),
    [
        (default_layout, "50.7 GiB"),
        (separate_home, "50.2 GiB"),
        (lvm_layout, "50.2 GiB"),
        (mbr_layout, "50.5 GiB"),
        (cloud_image, "50.1 GiB"),
    ],
)
def test_the_plan_says_what_a_reclaim_will_bring(machine, gain):
    plan = sharing(machine())
    assert not found(plan, "no-reclaim")
    assert f"gives the pool {gain} more" in found(plan, "reclaim")[0][1]


def test_free_space_beside_windows_is_taken_as_it_is():
    plan = sharing(beside_windows(), "free")
    assert places(target_of(plan)) == {
        "efi": (7, 75282, 512),
        "bpool": (8, 75794, 2048),
        "swap": (9, 77842, 1024),
        "rpool": (10, 78866, 22015),
    }
    assert (plan.job.room.shrink, plan.job.room.erased) == (None, ())
    assert target_of(plan).signatures == ()
    assert [(s.name, s.kind) for s in plan.pictures[-1].segments] == [
        *[(name, "kept") for name in ("EFI", "?", "ntfs")],
        *[(name, "new") for name in ("EFI", "bpool", "swap", "rpool")],
        ("ntfs", "kept"),
    ]


def test_ample_free_space_is_taken_only_so_far_that_the_pools_can_still_move():
    plan = sharing(beside_windows(20 * GIB, 60 * GIB), "free")
    assert places(target_of(plan))["rpool"] == (10, 62994, 37887)
    assert "19.5 GiB stays unallocated" in found(plan, "room-kept")[0][1]
    assert "40.5 GiB more" in found(plan, "reclaim")[0][1]
    assert picture_line(plan.pictures[1]) == (
        "converted | more| ntfs| ext4| swap| free| EFI |bpool| swap|rpool| ntfs|"
    )


def test_files_that_need_all_the_free_space_get_it_and_are_told_the_price():
    plan = sharing(beside_windows(30 * GIB, 60 * GIB, used=29 * GIB), "free")
    assert places(target_of(plan))["rpool"] == (10, 43026, 57855)
    assert "no-reclaim" in codes(plan, "warning")


@pytest.mark.parametrize("names", [(3, 4), (4, 3)])
def test_named_partitions_are_all_that_is_erased(names):
    plan = sharing(with_spare_partitions(), None, names)
    assert plan.job.room.erased == (place(3, 41473, 20480), place(4, 61953, 10240))
    assert target_of(plan).signatures == (f"ext4:{guid('/dev/sda3')}",)
    assert places(target_of(plan)) == {
        "efi": (6, 41474, 512),
        "bpool": (7, 41986, 2048),
        "rpool": (8, 44034, 28159),
    }


def test_a_named_partition_is_not_said_to_stay():
    ((_, text),) = found(sharing(with_spare_partitions(), None, (3, 4)), "unlisted")
    assert f"not copied: {DISK}5. They stay" in text


@pytest.mark.parametrize(("space", "end"), [(None, 81409), ("free", 102392)])
def test_the_space_behind_a_named_partition_is_taken_only_if_asked(space, end):
    plan = sharing(with_spare_partitions(), space, (5,))
    assert target_of(plan).partition("rpool").end == end * MIB


@pytest.mark.parametrize(
    ("needed", "compressible", "compression", "code", "text"),
    [
        (30, 0, "lz4", "fits-twice", "need 30.0 GiB, or about 30.0 GiB compressed"),
        (40, 0, "lz4", "nearly-full", "The largest folders are /home/owner (9.0 GiB)."),
        (60, 40, "lz4", "nearly-full", "need 60.0 GiB, or about 40.0 GiB compressed"),
        (60, 40, "zstd", "fits-twice", "need 60.0 GiB, or about 24.0 GiB compressed"),
        (60, 40, "off", "too-small", "Free or exclude 16.2 GiB."),
        (100, 40, "lz4", "too-small", "Free or exclude 45.2 GiB."),
    ],
)
def test_the_scan_decides_whether_the_files_fit_twice(
    needed, compressible, compression, code, text
):
    plan = sharing(default_layout(), pool={"compression": compression})
    sizes = {"sizes": {"/": needed * GIB}, "compressible": compressible * GIB}
    survey = Survey(entries=1, findings=(), largest={"/home/owner": 9 * GIB}, **sizes)
    assert text in found(with_survey(plan, survey), code)[0][1]
