"""What stays behind on the old storage: none of it is dropped or erased in silence."""

import pytest

from tests.support.fakes.computer import write_files
from tests.support.machines import (
    ATTACH_ID,
    blank_disks,
    codes,
    debian,
    disk,
    found,
    mount,
    part,
    plan_for,
    plan_onto_all,
    rescued,
    vault,
)
from tests.support.piloting import system_of
from zinstall.model.machine import Member, Pool, Zfs
from zinstall.model.tables import crypttab_entries, fstab_entries
from zinstall.planner.attach import plan_attach
from zinstall.planner.boot import tables
from zinstall.planner.storage.disks import obstacles
from zinstall.probe.initramfs import probe_hooked_keys
from zinstall.system.tree import Tree


def booted(machine, layout, *mounts, states=(), **changes):
    """The same machine, running from its new pools."""
    states = states or ["ONLINE"] * len(layout.disks)
    pools = tuple(
        Pool(
            name=pool.name,
            guid="1",
            members=tuple(
                Member(path=layout.member_path(plan, pool.role), guid=str(number), state=state)
                for number, (plan, state) in enumerate(zip(layout.disks, states, strict=True), 1)
            ),
        )
        for pool in layout.pools
    )
    running = {"mounts": (mount("/", "rpool/ROOT/debian", "zfs"), *mounts), "fstab": ()}
    return machine.but(zfs=Zfs(loaded=True, imported=pools), rescue=None, **running | changes)


def attaching(machine, converting, name="/dev/sda", **options):
    return plan_attach(machine, system_of(converting), name, ATTACH_ID, install=True, **options)


def on_stack(*disks, root):
    return debian().but(disks=disks, mounts=(mount("/", root),), fstab=())


def volume(name, filesystem="ext4", **fields):
    return part(f"/dev/mapper/my--vg-{name}", filesystem, kind="lvm", **fields)


@pytest.mark.parametrize("source", ["/dev/mapper/vault", "UUID=inside"])
def test_a_locked_volume_that_stays_keeps_its_lines_and_its_disk(source):
    fstab, crypttab = f"{source} /home ext4 defaults 0 2\n", "vault UUID=uuid-sda3 none luks\n"
    locked = [part("/dev/sda3", "crypto_LUKS")]
    machine = debian(own=locked, fstab=fstab, crypttab=crypttab_entries(crypttab))
    plan = plan_onto_all(
        rescued(machine, unmounted={"/home": "locked"}), source={"mounts": {"/home": "keep"}}
    )
    mounts = fstab_entries(tables.rewrite_fstab(fstab, plan.job, plan.selection))
    volumes = crypttab_entries(tables.rewrite_crypttab(crypttab, plan.job, plan.selection))
    assert (mounts[0].source, mounts[0].options) == (source, ("defaults", "nofail"))
    assert [(entry.name, entry.options) for entry in volumes] == [("vault", ("luks", "nofail"))]
    afterwards = booted(machine, plan.layout, fstab=mounts, crypttab=volumes)
    assert "/etc/crypttab for vault" in str(attaching(afterwards, plan).findings[0])


def test_locked_swap_on_the_old_disk_is_retired():
    machine = debian(
        own=[part("/dev/sda3", "crypto_LUKS")],
        fstab="/dev/mapper/old none swap sw 0 0\n",
        crypttab=crypttab_entries("old UUID=uuid-sda3 none luks\n"),
    )
    assert plan_for(machine).job.origin.retired == ("/dev/mapper/old", "UUID=uuid-sda3")


@pytest.mark.parametrize(
    ("partition", "filesystem", "is_spared"),
    [("/dev/vdc1", "ext4", True), ("/dev/vdc2", "ext4", False), ("/dev/vdc1", "xfs", False)],
)
def test_a_disk_that_a_kernel_name_may_mean_is_no_target(partition, filesystem, is_spared):
    spare = disk("/dev/vdc", part(partition, filesystem))
    machine = debian(spare, fstab="/dev/sdb1 /data ext4 defaults 0 2\n")
    assert bool(obstacles(rescued(machine, names={"/dev/sdb1": ""}), spare)) == is_spared


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ({}, ("bind",)),
        ({"mounts": {"/data": "keep"}}, ("bind", "nofail")),
        ({"mounts": {"/data": "skip"}}, ("bind", "nofail")),
        ({"exclude": ["/data/www"]}, ("bind", "nofail")),
    ],
)
def test_a_bind_mount_of_what_is_not_copied_cannot_stop_the_boot(source, options):
    fstab = "UUID=uuid-sda3 /data ext4 defaults 0 2\n/data/www /var/www none bind 0 0\n"
    mounts = [mount("/data", "/dev/sda3"), mount("/var/www", "/dev/sda3", subtree="/www")]
    machine = debian(own=[part("/dev/sda3", "ext4")], fstab=fstab, mounts=mounts)
    plan = plan_for(machine, source=source)
    entries = fstab_entries(tables.rewrite_fstab(fstab, plan.job, plan.selection))
    assert [entry.options for entry in entries if entry.target == "/var/www"] == [options]
    assert len(found(plan, "orphaned-bind")) == len(options) - 1


def test_part_of_a_volume_group_that_goes_on_is_not_erased():
    old = disk("/dev/sda", part("/dev/sda2", "LVM2_member", children=(volume("root"),)))
    data = disk("/dev/sdc", part("/dev/sdc1", "LVM2_member", children=(volume("data"),)))
    machine = on_stack(old, disk("/dev/sdb"), data, root=volume("root").path)
    converting = plan_for(machine)
    assert "volume group my-vg" in str(
        attaching(booted(machine, converting.layout), converting).findings[0]
    )


def test_the_old_system_is_known_inside_locked_luks_on_an_idle_array():
    def old_disk(array):
        member = part("/dev/sda2", "linux_raid_member", children=(array.but(kind="raid1"),))
        return disk("/dev/sda", member)

    array = vault("/dev/md0", "root", "/")
    machine = on_stack(old_disk(array), disk("/dev/sdb"), root="/dev/mapper/root")
    converting = plan_for(machine)
    locked = booted(
        machine, converting.layout, disks=(old_disk(array.but(children=())), disk("/dev/sdb"))
    )
    plan = attaching(locked, converting)
    assert (codes(plan, "blocker"), codes(plan, "warning")) == ([], ["old-system"])


@pytest.mark.parametrize("dead", ["UNAVAIL", "FAULTED", "REMOVED", "OFFLINE"])
def test_the_dead_member_is_replaced_before_one_that_still_serves(dead):
    machine = debian(*blank_disks(2))
    converting = plan_onto_all(machine)
    disks = (*machine.disks, disk("/dev/sdd"))
    machine = booted(machine, converting.layout, states=["DEGRADED", dead], disks=disks)
    joined = attaching(machine, converting, "/dev/sdd").layout
    assert [plan.device for plan in joined.disks] == ["/dev/sdb", "/dev/sdd"]


@pytest.mark.parametrize("options", ["luks", "luks,keyscript=/bin/cat"])
def test_a_key_that_a_hook_copies_is_found_with_or_without_a_script(scratch, options):
    hook = 'cp /root.key "$DESTDIR"'
    crypttab = f"root UUID=1 /root.key {options}"
    write_files(scratch, {"etc/initramfs-tools/hooks/key": hook, "etc/crypttab": crypttab})
    assert probe_hooked_keys(Tree(scratch)) == ("/root.key",)
