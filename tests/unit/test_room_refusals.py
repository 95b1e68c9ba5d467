"""What keeps a conversion off a disk that it would share."""

import pytest

from tests.support.machines import GIB, MIB, codes, disk, found, rescued
from tests.support.one_disk import (
    DISK,
    beside_windows,
    default_layout,
    efi,
    laid_out,
    lvm_layout,
    mbr_layout,
    partition,
    separate_home,
    sharing,
    swap,
    with_disk,
    with_spare_partitions,
)
from zinstall.model.machine import Session, Soundness
from zinstall.model.smart import SmartReport
from zinstall.model.system_record import Known
from zinstall.model.tables import fstab_entries
from zinstall.planner.storage.erasing import FAILING, OTHER_SYSTEM, UNCOPIED, guarded


def refusal(plan, code):
    """It stands whatever the user agrees to."""
    plan = guarded(plan, Known(), (FAILING, OTHER_SYSTEM, UNCOPIED))
    ((level, text),) = found(plan, code)
    assert level == "blocker"
    return text


def test_a_machine_on_its_battery():
    plan = sharing(default_layout(session=Session(is_root=True, on_battery=True)))
    assert "Plug it in" in refusal(plan, "battery")


@pytest.mark.parametrize("health", ["warning", "failing"])
def test_a_disk_that_smart_doubts(health):
    smart = SmartReport(health=health, health_notes=("8 sectors are unreadable",))
    plan = sharing(with_disk(beside_windows(), smart=smart), "free")
    assert "SMART doubts /dev/sda: 8 sectors are unreadable" in refusal(plan, "disk-doubted")


@pytest.mark.parametrize(("filesystem", "advice"), [("ext4", "fsck.mode"), ("btrfs", "scrub")])
def test_a_filesystem_with_errors(filesystem, advice):
    machine = default_layout(filesystem, soundness={"/": Soundness(errors=2, least=GIB)})
    text = refusal(sharing(machine), "filesystem-errors")
    assert text.startswith("The filesystem on / has 2 errors.")
    assert advice in text


def test_a_full_root_is_told_how_much_to_free_and_that_is_enough():
    def plan(used):
        return sharing(default_layout(used=used), swap={"kind": "none"})

    assert "Free at least 1.5 GiB there." in refusal(plan(96 * GIB), "too-full")
    assert codes(plan(96 * GIB - 1539 * MIB), "blocker") == []
    assert codes(plan(96 * GIB - 1538 * MIB), "blocker") == ["too-full"]


def test_a_disk_that_is_too_small_for_two_systems():
    machine = laid_out(efi(), partition(2, 5 * GIB, "ext4", "/"), size=6 * GIB, used=GIB)
    assert "too small to hold two systems" in refusal(sharing(machine), "no-room")


def test_a_disk_without_unallocated_space():
    assert 'set target.space to "shrink"' in refusal(sharing(default_layout(), "free"), "no-room")


def test_an_efi_partition_with_the_last_number():
    machine = laid_out(efi(128), partition(1, 99 * GIB, "ext4", "/"))
    assert "too few unused partition numbers" in refusal(sharing(machine), "no-room")


def with_several_volumes():
    machine = lvm_layout()
    return machine.but(physical_volumes=(machine.physical_volumes[0].but(is_simple=False),))


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (default_layout("xfs"), "/ is on XFS, which cannot shrink"),
        (lvm_layout(filesystem="xfs"), "/ is on XFS, which cannot shrink"),
        (default_layout("f2fs"), "zinstall shrinks only ext4 and btrfs"),
        (with_several_volumes(), "volume group with several devices"),
        (mbr_layout(swap_size=200 * MIB), "no swap partition of over 208 MiB"),
    ],
)
def test_a_root_that_cannot_shrink(machine, cause):
    assert cause in refusal(sharing(machine), "no-shrink")


def test_such_a_root_is_not_told_of_packages_for_a_swap_that_nobody_chose():
    assert codes(sharing(default_layout("xfs")), "blocker") == ["no-shrink"]


def test_a_home_that_can_shrink_makes_up_for_a_root_that_cannot():
    machine = separate_home()
    mounts = (m.but(filesystem="xfs") if m.target == "/" else m for m in machine.mounts)
    assert sharing(machine.but(mounts=tuple(mounts))).require_job().room.shrink.mount == "/home"


def test_a_rescue_shell():
    plan = sharing(rescued(default_layout()), source={"root": f"{DISK}2"})
    assert "from a rescue shell" in refusal(plan, "disk-unshareable")


def in_mbr(*parts, **changes):
    return laid_out(*parts, table="dos", firmware="bios", **changes)


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (mbr_layout(firmware="uefi"), "UEFI firmware would no longer find its loaders"),
        (mbr_layout(fstab=fstab_entries("PARTUUID=1234abcd-01 / ext4 defaults")), "PARTUUIDs"),
        (mbr_layout(kernel_arguments=("resume=PARTUUID=1234ABCD-05",)), "PARTUUIDs"),
        (
            in_mbr(partition(1, 9 * GIB, "ntfs"), partition(2, 80 * GIB, "ext4", "/"), swap(3)),
            "Windows does not start",
        ),
        (in_mbr(partition(1, 100 * GIB - MIB, "btrfs", "/")), "last partition leaves no room"),
        (in_mbr(63 * 512 - MIB, partition(1, 99 * GIB, "btrfs", "/")), "in its first MiB"),
        (with_disk(default_layout(), table=None), "has no partition table"),
        (with_disk(default_layout(), read_only=True), "is read-only"),
    ],
)
def test_a_table_that_cannot_be_changed(machine, cause):
    assert cause in refusal(sharing(machine), "disk-unshareable")


@pytest.mark.parametrize(
    ("space", "numbers", "cause"),
    [
        (None, (3, 5), "do not lie next to each other"),
        (None, (9,), "/dev/sda9 is no partition of /dev/sda"),
        (None, (2, 3), "/dev/sda2 cannot be erased: it holds the running system"),
        (None, (1,), "holds boot loaders"),
        ("shrink", (3,), "does not go with"),
    ],
)
def test_partitions_that_cannot_be_used(space, numbers, cause):
    assert cause in refusal(sharing(with_spare_partitions(), space, numbers), "partitions")


def test_the_old_systems_swap_cannot_be_named():
    assert "in use as swap" in refusal(sharing(beside_windows(), "free", (6,)), "partitions")


def test_a_named_windows_partition_takes_a_consent_of_its_own():
    plan = sharing(beside_windows(), None, (3,))
    assert codes(plan, "blocker") == [OTHER_SYSTEM]
    assert codes(guarded(plan, Known(), [OTHER_SYSTEM]), "blocker") == []


def test_a_disk_that_still_has_an_earlier_conversion():
    earlier = partition(6, GIB, "vfat", partition_label="zinstall-efi")
    machine = laid_out(efi(), partition(2, 40 * GIB, "ext4", "/"), earlier)
    assert "has left /dev/sda6" in refusal(sharing(machine, "free"), "earlier-conversion")


def test_more_than_one_disk():
    machine = default_layout()
    machine = machine.but(disks=(*machine.disks, disk("/dev/sdb")))
    plan = sharing(machine, target={"disks": [DISK, "/dev/sdb"], "topology": "mirror"})
    assert "names one disk" in refusal(plan, "topology")
