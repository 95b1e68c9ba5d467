"""Layouts and boot configurations that zinstall did not make, and the recovery sheet."""

import shlex

import pytest

from tests.support.machines import blank_disks, debian, disk, part, plan_onto_all
from zinstall.model.disk import EFI_TYPES
from zinstall.model.layout import BootEnvironment
from zinstall.model.machine import Pool
from zinstall.model.pools import LastUse
from zinstall.model.recovery import FoundDataset, OpenPool
from zinstall.model.tables import fstab_entries
from zinstall.planner.boot.menu import Expected, menu_faults
from zinstall.planner.recovery import boot
from zinstall.planner.recovery.placements import place_datasets, place_partitions
from zinstall.planner.text.sheet import recovery_sheet

MENU = """
    search --fs-uuid 00ff
    linux "/BOOT/x@/vmlinuz-6.12" root=ZFS=/ROOT/x ro root=ZFS="rpool/ROOT/x" resume=/dev/sda3
    initrd /BOOT/x@/initrd.img-6.12
"""


def datasets(*rows):
    return [FoundDataset(name=n, mountpoint=m, canmount=c) for n, m, c in map(str.split, rows)]


def test_each_boot_environment_gets_its_own_datasets():
    found = datasets(
        "rpool / off",
        *(f"rpool/ROOT/{name} / noauto" for name in "ab"),
        *(f"rpool/ROOT/{name}/var /var noauto" for name in "ab"),
        "bpool/BOOT/a /boot on",
        "bpool/BOOT/b /boot noauto",
        "rpool/log legacy on",
        "rpool/spare legacy on",
        "rpool/home /home on",
    )
    placed, skipped = place_datasets(found, "rpool/ROOT/b", fstab_entries("rpool/log /log zfs"))
    assert {p.place: p.source for p in placed} == {
        "/var": "rpool/ROOT/b/var",
        "/boot": "bpool/BOOT/b",
        "/log": "rpool/log",
        "/home": "rpool/home",
    }
    assert set(skipped) == {"rpool/ROOT/a", "rpool/ROOT/a/var", "bpool/BOOT/a", "rpool/spare"}


@pytest.mark.parametrize("source", ["/dev/sda1", "LABEL=EFI", "UUID=uuid-sda1", "PARTUUID=gone"])
def test_the_hosts_efi_partition_is_never_taken_for_the_recovered_one(source):
    hosts = disk("/dev/sda", part("/dev/sda1", "vfat", label="EFI", mountpoints=("/boot/efi",)))
    own = disk("/dev/sdb", part("/dev/sdb2", "vfat", partition_type=EFI_TYPES[0]))
    placed = place_partitions(fstab_entries(f"{source} /boot/efi vfat"), [own], [hosts, own])
    assert [(p.source, p.place) for p in placed] == [("/dev/sdb2", "/boot/efi")]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("", "", None),
        ('root=ZFS="rpool/ROOT/x"', "", "root=ZFS=/ROOT/x, where"),
        ("vmlinuz-6.12", "vmlinuz-6.1", "the kernel 6.12"),
        ("initrd.img", "initrd.old", "initramfs"),
        ("00ff", "0001", "does not search"),
    ],
)
def test_any_systems_menu_is_judged(old, new, fault):
    expected = Expected(BootEnvironment("rpool/ROOT/x", None), "00ff")
    faults = menu_faults(MENU.replace(old, new), expected, ["6.12"])
    assert [fault in found for found in faults] == [True] * bool(fault)


@pytest.mark.parametrize(
    ("own", "use", "count"),
    [
        (5, LastUse(host_id=5), 0),
        (5, LastUse(host_id=6, exported=True), 0),
        (5, LastUse(host_id=6), 1),
        (0, LastUse(host_id=6), 2),
    ],
)
def test_a_host_id_matters_only_while_the_pool_is_not_exported(own, use, count):
    pool = OpenPool(name="rpool", guid="1", alias="rpool", last_use=use)
    assert len(list(boot.host_id_faults(own, [pool]))) == count


def test_caches_that_would_mislead_the_boot():
    pools = [OpenPool(name="rpool", guid="1", alias="other")]
    assert boot.pool_cache_is_wrong(b"\0\1\0\0", [Pool(name="rpool", guid="2")], pools)
    assert boot.pool_cache_is_wrong(b"garbage", [], pools)
    assert not boot.pool_cache_is_wrong(b"\0\1\0\0", [Pool(name="tank", guid="2")], pools)
    cache = "rpool/home\t/mnt/home\ton\nrpool/gone\t/gone\ton\nrpool/srv\t/srv\ton\n"
    found = datasets("rpool/home /home on", "rpool/srv /srv on")
    assert boot.stale_mounts(cache, found) == ["rpool/home", "rpool/gone"]


def test_the_sheet_opens_everything_and_closes_it_again():
    machine = debian(*blank_disks(2, model="Evil\n    reboot"))
    layout = plan_onto_all(machine, pool={"encryption": "luks"}).layout
    sheet = recovery_sheet(layout, {"rpool": "11", "bpool": "22"})
    reading = sheet[sheet.index("\nA. ") : sheet.index("\nB. ")]
    commands = [shlex.split(line) for line in sheet.split("\n") if line.startswith("    ")]
    assert commands[0][:3] == ["cryptsetup", "open", "--readonly"]
    assert (reading.count("readonly=on"), reading.count("zfs mount")) == (2, 7)
    assert [words[-1] for words in commands[-2:]] == [d.luks_name for d in layout.disks]
