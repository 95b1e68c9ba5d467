"""No line that stays can come to mean another disk, least of all one that formats it."""

import pytest

from tests.support.fakes.computer import write_files
from tests.support.machines import debian, disk, levels, mount, part, plan_for, treatments
from tests.unit.test_old_storage import active_lines
from zinstall.model.tables import unit_entry

SWAP = "/dev/mapper/cswap none swap sw\n", "cswap /dev/sdc2 /dev/urandom swap\n"
OPEN = (part("/dev/mapper/cswap", "swap", kind="crypt"),)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"partition_uuid": "p-2"}, "PARTUUID=p-2"),
        ({"aliases": ("/dev/disk/by-id/ata-X-part2",)}, "/dev/disk/by-id/ata-X-part2"),
    ],
)
def test_what_is_formatted_at_boot_is_named_by_its_place_and_not_its_content(fields, name):
    other = disk("/dev/sdc", part("/dev/sdc2", children=OPEN, **fields))
    assert active_lines(*SWAP, other) == [SWAP[0].strip(), f"cswap {name} /dev/urandom swap"]


def test_the_open_volume_says_which_device_is_meant_when_the_names_have_shifted():
    data = disk("/dev/sdc", part("/dev/sdc2", "ext4", partition_uuid="precious"))
    swap = disk("/dev/sdd", part("/dev/sdd2", children=OPEN, partition_uuid="scratch"))
    assert active_lines(*SWAP, data, swap)[1] == "cswap PARTUUID=scratch /dev/urandom swap"


@pytest.mark.parametrize(
    "others",
    [
        [],
        [disk("/dev/sdc", part("/dev/sdc2", "ext4", partition_uuid="precious"))],
        [disk("/dev/sdc", part("/dev/sdc2", children=OPEN))],
        [disk("/dev/sdc", part("/dev/sdc2", children=OPEN, aliases=("/dev/disk/by-id/usb-Box",)))],
    ],
)
def test_without_a_sure_name_the_line_that_formats_goes_with_its_swap(others):
    assert active_lines(*SWAP, *others) == []


def test_a_mount_and_the_devices_in_its_options_get_stable_names():
    lines = active_lines(
        "/dev/sdc1 /data xfs logdev=/dev/sdc2 0 2\n",
        "",
        disk("/dev/sdc", part("/dev/sdc1", "xfs"), part("/dev/sdc2", "xfs_external_log")),
        mounts=[mount("/data", "/dev/sdc1", "xfs")],
    )
    assert lines == ["UUID=uuid-sdc1 /data xfs logdev=/dev/disk/by-uuid/uuid-sdc2 0 2"]


def test_a_mount_unit_gets_a_stable_name():
    machine = debian(
        disk("/dev/sdb"),
        disk("/dev/sdc", part("/dev/sdc1", "ext4")),
        mounts=[mount("/data", "/dev/sdc1")],
        units={"/etc/systemd/system/data.mount": unit_entry("What=/dev/sdc1\nWhere=/data")},
    )
    assert "/dev/disk/by-uuid/uuid-sdc1 /data auto" in [c.after for c in plan_for(machine).changes]


def test_the_line_of_an_absent_device_stays_only_by_choice():
    machine = debian(fstab="/dev/sdx1 /data ext4 nofail\n")
    assert treatments(plan_for(machine))["/data"] == "skip"
    assert treatments(plan_for(machine, source={"mounts": {"/data": "keep"}}))["/data"] == "keep"


def test_a_mounted_clone_without_a_name_of_its_own_takes_a_choice():
    twins = [disk(f"/dev/sd{letter}", filesystem="ext4", uuid="same") for letter in "cd"]
    machine = debian(
        disk("/dev/sdb"), *twins, mounts=[mount("/data", "/dev/sdc")], fstab="/dev/sdc /data ext4\n"
    )
    assert levels(plan_for(machine), "kernel-name") == ["blocker"]
    kept = plan_for(machine, source={"mounts": {"/data": "keep"}})
    assert levels(kept, "kernel-name") == ["warning"]


async def test_a_line_that_came_after_the_plan_formats_nothing_either(computer, control):
    await control.convert()
    for root in (computer.root, computer.source):
        write_files(root, {"etc/crypttab": SWAP[1]})
    assert (await control.go_on(sync_again=True)).outcome == "done"
    assert computer.copy_of("etc/crypttab").read_text() == f"# replaced by zinstall: {SWAP[1]}"
