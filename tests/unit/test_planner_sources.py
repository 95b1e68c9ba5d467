"""Rescue shells, other releases, btrfs, md and container stores."""

import pytest

from tests.support.machines import (
    PACKAGES,
    codes,
    debian,
    disk,
    found,
    levels,
    mount,
    part,
    plan_for,
    plan_onto_all,
    rescued,
    vault,
)
from zinstall.model.machine import BtrfsSubvolume, ContainerStore, Distribution, Kernel
from zinstall.model.tables import crypttab_entries
from zinstall.planner.boot import tables
from zinstall.system.btrfs import parse_subvolumes

WITHOUT_ZFS = {name: version for name, version in PACKAGES.items() if "zfs" not in name}


def bookworm(**changes):
    return debian(
        distribution=Distribution(id="debian", version="12", codename="bookworm"),
        packages=WITHOUT_ZFS | {"grub2-common": "2.06-13"},
        kernels=(Kernel(version="6.1.0-9-amd64", has_zfs=False, has_headers=False),),
        **changes,
    )


def test_a_newer_rescue_system_makes_pools_that_the_old_one_can_read():
    job = plan_onto_all(rescued(bookworm(), feature_sets=("grub2", "grub2-2.06"))).job
    assert job.layout.root_pool.options["compatibility"] == "openzfs-2.1-linux"
    assert job.layout.boot_pool.options["compatibility"] == "zol-0.6.1"
    wanted = {"zfs-dkms", "zfsutils-linux", "zfs-initramfs", "linux-headers-6.1.0-9-amd64"}
    assert (job.packages.host, wanted <= set(job.packages.target)) == ((), True)


def test_an_older_rescue_system_limits_nothing_for_good():
    layout = plan_onto_all(rescued(debian(), zfs="2.1.11")).layout
    assert "compatibility" not in layout.root_pool.options


@pytest.mark.parametrize("version", ["", "0.8.3"])
def test_the_rescue_system_needs_a_usable_zfs(version):
    assert codes(plan_onto_all(rescued(debian(), zfs=version)), "blocker") == ["rescue-zfs"]


@pytest.mark.parametrize(
    ("choices", "level"),
    [({}, "blocker"), ({"/srv": "keep"}, "warning"), ({"/srv": "skip"}, "warning")],
)
def test_a_filesystem_that_did_not_mount_is_never_left_in_silence(choices, level):
    machine = debian(own=[part("/dev/sda3", "xfs")], fstab="/dev/sda3 /srv xfs defaults")
    machine = rescued(machine, unmounted={"/srv": "its journal is dirty"})
    assert levels(plan_onto_all(machine, source={"mounts": choices}), "unmounted") == [level]


@pytest.mark.parametrize(
    ("system", "blockers", "warned"),
    [
        (Distribution(id="ubuntu", like=("debian",), version="24.04"), [], ["warning"]),
        (Distribution(id="fedora", version="42"), ["distribution"], []),
    ],
)
def test_derivatives_are_warned_of_and_others_refused(system, blockers, warned):
    plan = plan_for(debian(distribution=system))
    assert (codes(plan, "blocker"), levels(plan, "untested-distribution")) == (blockers, warned)


def test_dracut_gets_its_own_zfs_package():
    packages = {name: v for name, v in PACKAGES.items() if "initramfs" not in name}
    job = plan_onto_all(debian(packages=packages | {"dracut": "106"})).job
    assert (job.layout.initramfs, job.packages.target) == ("dracut", ("zfs-dracut",))


def test_an_encrypted_data_disk_keeps_its_lines_and_is_no_target():
    crypttab = "data UUID=uuid-sdc1 /etc/keys/data luks\n"
    machine = debian(
        disk("/dev/sdb"),
        disk("/dev/sdc", vault("/dev/sdc1", "data", "/data", filesystem="btrfs")),
        mounts=[mount("/data", "/dev/mapper/data", "btrfs")],
        fstab="/dev/mapper/data /data btrfs defaults",
        crypttab=crypttab_entries(crypttab),
    )
    plan = plan_for(machine)
    assert tables.rewrite_crypttab(crypttab, plan.job, plan.selection) == crypttab
    assert codes(plan_for(machine, "/dev/sdc"), "blocker") == ["disk-unusable"]


def test_only_the_replaced_array_leaves_mdadm_conf():
    array = part("/dev/md0", "ext4", kind="raid1", mountpoints=("/home",))
    uuid = "01234567-89ab-cdef-0123-456789abcdef"
    machine = debian(
        own=[part("/dev/sda3", "linux_raid_member", uuid=uuid, children=(array,))],
        mounts=[mount("/home", "/dev/md0")],
    )
    replaced = ["ARRAY /dev/md0 metadata=1.2", "   UUID=01234567:89abcdef:01234567:89abcdef"]
    other = "ARRAY /dev/md1 UUID=11111111:22222222:33333333:44444444"
    job = plan_for(machine).job
    rewritten = tables.rewrite_arrays(
        "\n".join([*replaced, other]), job.layout, job.origin.retired_arrays
    )
    assert rewritten.splitlines() == [*(tables.MARK + line for line in replaced), other]


def test_btrfs_snapshots_are_skipped_and_listed_and_subvolumes_are_copied():
    root = mount("/", "/dev/sda2", "btrfs", subtree="/@", options=("subvol=/@",))
    listing = (
        "ID 256 gen 9 top level 5 parent_uuid - received_uuid - path @\n"
        "ID 257 gen 9 top level 256 parent_uuid - received_uuid - path srv/nested\n"
        "ID 258 gen 9 top level 256 parent_uuid 5d0c received_uuid - path .snapshots/1\n"
        "ID 259 gen 9 top level 5 parent_uuid - received_uuid - path @spare\n"
    )
    subvolumes = parse_subvolumes(listing, "ID 258 gen 9 top level 256 path x\n", "256", root)
    assert subvolumes[2] == BtrfsSubvolume(
        number=root.number, path="/@/.snapshots/1", is_snapshot=True
    )
    plan = plan_for(debian().but(mounts=(root,), subvolumes=tuple(subvolumes)))
    assert plan.selection.omitted == ("/.snapshots/1",)
    assert "/.snapshots/1" in found(plan, "btrfs-snapshots")[0][1]
    assert "/@spare" in found(plan, "btrfs-unmounted")[0][1]


@pytest.mark.parametrize(
    ("system", "driver", "choice", "expected"),
    [
        (debian, "overlay2", "ask", []),
        (debian, "btrfs", "ask", ["blocker"]),
        (bookworm, "overlay2", "ask", ["blocker"]),
        (bookworm, "overlay2", "continue", ["warning"]),
    ],
)
def test_a_container_store_that_would_go_dark_takes_a_decision(system, driver, choice, expected):
    store = ContainerStore(engine="Docker", path="/var/lib/docker", driver=driver)
    plan = plan_for(system(container_stores=(store,)), source={"containers": choice})
    assert levels(plan, "containers") == expected
