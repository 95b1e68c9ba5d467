"""Advice fits the machine that it is given on, and names what it would destroy."""

import pytest

from tests.support.machines import GIB, MIB, debian, disk, found, mount, part, plan_for
from tests.wizard import shared_disks
from zinstall.planner.storage.disks import obstacles
from zinstall.planner.storage.partitions import smallest_match
from zinstall.planner.text.no_disk import no_disk_options
from zinstall.planner.text.wording import next_steps

WINDOWS = [part("/dev/sda3", "BitLocker"), part("/dev/sda4", "ntfs")]


def laptop(*own, **changes):
    machine = debian(own=own, **changes)
    return machine.but(disks=machine.disks[:1])


def on_md(kind, *extra, second_size=100 * GIB):
    array = part("/dev/md0", "ext4", kind=kind)
    first, second = (part(f"/dev/sd{x}1", "linux_raid_member", children=(array,)) for x in "ab")
    disks = disk("/dev/sda", first), disk("/dev/sdb", second, *extra, size=second_size)
    return debian().but(disks=disks, mounts=(mount("/", "/dev/md0"),), fstab=())


def onto_usb(size, *own, bus="usb"):
    return plan_for(debian(disk("/dev/sdb", size=size, bus=bus), own=own))


def test_a_lone_system_may_mirror_back_from_a_disk_that_is_no_larger():
    _, way_back = no_disk_options(laptop(part("/dev/sda3", "swap")))
    assert "no larger (100 GiB)" in way_back
    assert "erases all of /dev/sda, with the old system" in way_back


@pytest.mark.parametrize(
    ("own", "named"),
    [
        (WINDOWS, "Windows or its files"),
        ([part("/dev/sda3", "ext4", label="Fedora")], '/dev/sda3 (ext4 "Fedora" 20.0 GiB)'),
        ([part("/dev/sda3", "crypto_LUKS")], "/dev/sda3 (LUKS 20.0 GiB)"),
    ],
)
def test_a_shared_disk_is_not_offered_as_the_way_back(own, named):
    [advice] = no_disk_options(laptop(*own))
    assert "The new system should stay on it" in advice
    assert f"also holds {named}, which mirroring back" in advice
    assert (
        f"On /dev/sda, that would destroy {named}."
        in found(onto_usb(50 * GIB, *own), "single-disk")[0][1]
    )


@pytest.mark.parametrize(
    ("machine", "ways"),
    [
        (shared_disks.laptop(), ['"shrink"']),
        (shared_disks.laptop(filesystem="xfs", root=100 * GIB), ['"free"']),
        (shared_disks.dual_boot(), ['"free"', '"shrink"', "target.partitions"]),
        (shared_disks.laptop(filesystem="xfs"), []),
    ],
)
def test_sharing_is_advised_first_and_only_in_the_ways_that_are_possible(machine, ways):
    first = no_disk_options(machine)[0]
    assert first.startswith("Share /dev/sda") == bool(ways)
    assert [way for way in ('"free"', '"shrink"', "target.partitions") if way in first] == ways


def test_only_a_mirror_can_spare_a_member_and_then_its_smallest():
    _, route = no_disk_options(on_md("raid1", part("/dev/sdb2", "ntfs"), second_size=90 * GIB))
    assert route.startswith("Take /dev/sdb out of the md RAID 1")
    assert "erases each disk whole, with Windows" in route
    assert len(no_disk_options(on_md("raid0"))) == len(no_disk_options(on_md("raid5"))) == 1


@pytest.mark.parametrize(("fstab", "count"), [("", 1), ("UUID=uuid-sdb1 /media/x exfat", 0)])
def test_unmounting_is_advised_only_where_it_frees_the_disk(fstab, count):
    stick = disk("/dev/sdb", part("/dev/sdb1", "exfat", label="Photos", mountpoints=("/media/x",)))
    options = no_disk_options(debian(stick, fstab=fstab))
    assert sum('if you can lose all that is on it: exfat "Photos"' in o for o in options) == count


@pytest.mark.parametrize("extra", [-GIB, 0, 6 * MIB, 8 * MIB, 400 * GIB])
def test_the_warning_comes_exactly_when_attach_would_refuse_the_old_disk(extra):
    plan = onto_usb(100 * GIB + extra)
    would_refuse = smallest_match(plan.layout.disks[0]) > 100 * GIB
    assert would_refuse == (extra >= 8 * MIB)
    warnings = [text for _, text in found(plan, "no-way-back")]
    assert ["a disk of at most 100 GiB" in text for text in warnings] == [True] * would_refuse


def test_a_smaller_disk_is_not_urged_where_the_way_back_would_cost_windows():
    [(_, text)] = found(onto_usb(500 * GIB, *WINDOWS), "no-way-back")
    assert "can never mirror" in text
    assert "at most" not in text


def test_a_larger_internal_disk_is_no_cause_for_a_warning():
    assert found(onto_usb(500 * GIB, bus="nvme"), "no-way-back") == []


@pytest.mark.parametrize(
    ("member", "can_be_wiped"), [("LVM2_member", True), ("mpath_member", False)]
)
def test_wipefs_is_advised_only_for_a_label_and_with_its_cost(member, can_be_wiped):
    machine = debian(disk("/dev/sdb", filesystem=member))
    [reason] = obstacles(machine, machine.disks[1])
    assert ("wipefs" in reason, "destroy" in reason) == (can_be_wiped, can_be_wiped)


async def test_the_final_report_names_what_only_the_old_disk_has(control):
    await control.convert(source={"exclude": ["/home/owner/scratch"]})
    assert next_steps(await control.status())[-1].endswith("no copy of /home/owner/scratch.")
