"""Several disks, encryption, swap and tuning."""

import pytest

from tests.support.machines import (
    GIB,
    MIB,
    PACKAGES,
    blank_disks,
    codes,
    commands_of,
    debian,
    disk,
    found,
    levels,
    mount,
    plan_for,
    plan_onto_all,
    vault,
)
from zinstall.model.machine import Session
from zinstall.model.tables import crypttab_entries, fstab_entries
from zinstall.planner.boot import bootfiles, tables
from zinstall.planner.storage.partitions import root_pool_room, usable_space


@pytest.mark.parametrize(
    ("topology", "count", "data_disks"),
    [("mirror", 3, 1), ("raidz1", 3, 2), ("raidz2", 4, 2), ("raidz3", 4, 1)],
)
def test_the_root_pool_takes_the_topology_and_the_boot_pool_is_a_mirror(
    topology, count, data_disks
):
    plan = plan_onto_all(debian(*blank_disks(count)), topology)
    assert codes(plan, "blocker") == []
    root_pool, boot_pool = commands_of(plan, "pools")
    assert (f" rpool {topology} " in root_pool, " bpool mirror " in boot_pool) == (True, True)
    assert [pool.count("by-partuuid") for pool in (root_pool, boot_pool)] == [count] * 2
    member = plan.layout.disks[0].partition("rpool").size
    assert root_pool_room(plan.layout) == usable_space(member * data_disks)
    guids = [partition.guid for target in plan.layout.disks for partition in target.partitions]
    assert len(set(guids)) == len(guids)


@pytest.mark.parametrize(("topology", "count"), [("single", 2), ("mirror", 1), ("raidz3", 3)])
def test_a_topology_must_suit_the_number_of_disks(topology, count):
    assert codes(plan_onto_all(debian(*blank_disks(count)), topology), "blocker") == ["topology"]


def test_one_disk_under_two_names_is_no_mirror():
    machine = debian(disk("/dev/sdb", aliases=("/dev/disk/by-id/ata-B",)))
    target = {"disks": ["/dev/sdb", "/dev/disk/by-id/ata-B"], "topology": "mirror"}
    assert codes(plan_for(machine, target=target), "blocker") == ["disk-twice"]


def test_unequal_disks_count_as_the_smallest():
    plan = plan_onto_all(debian(disk("/dev/sdb"), disk("/dev/sdc", size=300 * GIB)))
    ((level, text),) = found(plan, "unequal-disks")
    assert (level, "100 GiB" in text, "200 GiB stays unused" in text) == ("warning", True, True)


def test_a_4kn_disk_rules_out_bios():
    disks = disk("/dev/sdb"), disk("/dev/sdc", logical_sector=4096)
    machine = debian(*disks, packages=PACKAGES | {"grub-pc-bin": "2.12"})
    assert plan_onto_all(machine).layout.loaders == ("uefi",)
    assert codes(plan_onto_all(machine.but(firmware="bios")), "blocker") == ["disk-unusable"]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("encryption", ["none", "native", "luks"])
def test_swap_is_as_encrypted_and_as_redundant_as_the_pool(encryption, count):
    plan = plan_onto_all(
        debian(*blank_disks(count)),
        pool={"encryption": encryption},
        swap={"kind": "partition", "size": "300M"},
    )
    layout = plan.layout
    assert [target.partition("swap").size for target in layout.disks] == [300 * MIB] * count
    (swap,) = (e for e in fstab_entries(tables.with_own_mounts("", layout)) if e.target == "none")
    volumes = {
        f"/dev/mapper/{e.name}": e for e in crypttab_entries(tables.with_own_volumes("", layout))
    }
    assert (swap.source in volumes) == (encryption != "none")
    if encryption != "none":
        assert ("md-uuid-" in volumes[swap.source].source) == (count > 1)
    assert ("ARRAY" in tables.rewrite_arrays("", layout)) == (count > 1)
    assert ("mdadm" in plan.job.packages.target) == (count > 1)
    assert levels(plan, "hibernation") == ["note"]


def test_every_luks_member_is_opened_by_the_initramfs_with_one_prompt():
    layout = plan_onto_all(debian(*blank_disks(2)), pool={"encryption": "luks"}).layout
    crypttab = tables.with_own_volumes("data UUID=x /key luks\n", layout)
    data, *members = crypttab_entries(crypttab)
    assert (data.name, len(members)) == ("data", 2)
    for entry in members:
        assert {"initramfs", "keyscript=decrypt_keyctl"} <= set(entry.options)
    assert tables.with_own_volumes(crypttab, layout) == crypttab


@pytest.mark.parametrize(
    ("packages", "console_access", "expected"),
    [({}, False, ["blocker"]), ({}, True, ["warning"]), ({"dropbear-initramfs": "1"}, False, [])],
)
def test_encryption_over_ssh_needs_dropbear_or_a_console(packages, console_access, expected):
    machine = debian(session=Session(is_root=True, remote=True), packages=PACKAGES | packages)
    plan = plan_for(machine, pool={"encryption": "native", "console_access": console_access})
    assert levels(plan, "remote-encryption") == expected


def test_an_encrypted_source_is_not_put_in_the_clear_unannounced():
    machine = debian(
        own=[vault("/dev/sda3", "home", "/home")],
        mounts=[mount("/home", "/dev/mapper/home")],
        has_aes=False,
    )
    in_the_clear, encrypted = plan_for(machine, pool={"encryption": "none"}), plan_for(machine)
    assert (levels(in_the_clear, "decrypts"), levels(in_the_clear, "no-aes")) == (["warning"], [])
    assert (levels(encrypted, "decrypts"), levels(encrypted, "no-aes")) == ([], ["warning"])


def test_datasets_are_added_dropped_and_tuned():
    tuning = {"recordsize": "16K", "compression": "lz4", "quota": "2G", "snapshots": False}
    choices = {"add": ["/srv/db"], "drop": ["/var/cache"], "tune": {"/srv/db": tuning}}
    plan = plan_for(debian(), datasets=choices)
    assert "/var/cache" not in plan.layout.mounted_datasets
    assert (
        "zfs create -u -o recordsize=16k -o quota=2g -o compression=lz4 "
        "-o com.sun:auto-snapshot=false rpool/srv/db"
    ) in commands_of(plan, "datasets")


@pytest.mark.parametrize(
    ("choices", "code"),
    [
        ({"datasets": {"add": ["/etc/ssl"]}}, "added-dataset"),
        ({"datasets": {"tune": {"/boot": {"compression": "zstd"}}}}, "unknown-dataset"),
        ({"swap": {"size": "1G"}}, "swap-size"),
        ({"swap": {"kind": "partition", "size": "99G"}}, "swap-size"),
        ({"pool": {"arc_max": "32M"}}, "arc-limit"),
    ],
)
def test_a_choice_that_cannot_work_is_a_blocker(choices, code):
    assert codes(plan_for(debian(), **choices), "blocker") == [code]


def test_a_database_and_a_small_machine_get_suggestions():
    machine = debian(memory=2 * GIB, workloads={"/var/lib/postgresql": "PostgreSQL"})
    plan = plan_for(machine)
    assert "16K" in found(plan, "recordsize")[0][1]
    assert '"512M"' in found(plan, "arc-limit")[0][1]
    limited = plan_for(machine, pool={"arc_max": "512M"}).layout
    assert f"zfs_arc_max={512 * MIB}\n" in "".join(bootfiles.memory_settings(limited).values())
