import pytest

from steps.workflows import stages_of
from tests.support.machines import (
    GIB,
    MIB,
    PACKAGES,
    codes,
    commands_of,
    debian,
    disk,
    mount,
    part,
    plan_for,
    treatments,
)
from zinstall.model.errors import Refused
from zinstall.model.machine import Distribution, Kernel, Pool, Session, Swap, Zfs
from zinstall.model.tables import crypttab_entries
from zinstall.model.units import Unit
from zinstall.planner.source.services import units_to_stop
from zinstall.planner.storage.disks import contents, obstacles
from zinstall.planner.storage.identity import confirmed_disk


def test_the_default_layout():
    plan = plan_for(debian())
    assert (codes(plan, "blocker"), codes(plan, "warning")) == ([], ["single-disk"])
    assert [p.size // MIB for p in plan.layout.disks[0].partitions[:3]] == [1, 512, 2048]
    assert plan.layout.mounted_datasets == {
        "/": "rpool/ROOT/debian",
        "/boot": "bpool/BOOT/debian",
        "/home": "rpool/home",
        "/root": "rpool/home/root",
        "/var/cache": "rpool/var/cache",
        "/var/log": "rpool/var/log",
        "/var/tmp": "rpool/var/tmp",
    }
    root_pool, boot_pool = commands_of(plan, "pools")
    for setting in (
        "ashift=12",
        "acltype=posixacl",
        "xattr=sa",
        "relatime=on",
        " -R ",
        "/dev/disk/by-partuuid/",
    ):
        assert setting in root_pool
        assert setting in boot_pool
    assert "dnodesize=auto -O compression=zstd" in root_pool
    assert "normalization" not in root_pool
    assert "zfs create -u -o canmount=off rpool/var" in commands_of(plan, "datasets")
    assert "--no-nvram --force-extra-removable" in " ".join(commands_of(plan, "boot"))


@pytest.mark.parametrize(
    ("spare", "extra", "reason"),
    [
        (
            disk("/dev/sdb", part("/dev/sdb1", "ext4", mountpoints=("/mnt",))),
            {},
            "is mounted at /mnt",
        ),
        (
            disk("/dev/sdb", part("/dev/sdb1", "swap")),
            {"swaps": (Swap(path="/dev/sdb1", is_file=False, size=1),)},
            "swap",
        ),
        (
            disk("/dev/sdb", part("/dev/mapper/vg-lv", kind="lvm")),
            {},
            "LVM volume /dev/mapper/vg-lv",
        ),
        (disk("/dev/sdb", part("/dev/md0", kind="raid1")), {}, "md array /dev/md0"),
        (disk("/dev/sdb", part("/dev/mapper/vault", kind="crypt")), {}, "open LUKS volume"),
        (disk("/dev/sdb", part("/dev/sdb1", "LVM2_member")), {}, "volume group"),
        (
            disk("/dev/sdb", part("/dev/sdb1", "zfs_member", uuid="7")),
            {"zfs": Zfs(imported=(Pool(name="tank", guid="7"),))},
            "imported pool tank",
        ),
        (
            disk("/dev/sdb", part("/dev/sdb1")),
            {"zfs": Zfs(imported=(Pool(name="tank", guid="7", devices=("/dev/sdb1",)),))},
            "imported pool tank",
        ),
        (
            disk("/dev/sdb", part("/dev/sdb1", "ext4", label="my data")),
            {"fstab": "LABEL=my\\040data /data ext4 noauto"},
            "/etc/fstab for /data",
        ),
        (
            disk("/dev/sdb", part("/dev/sdb1", "crypto_LUKS")),
            {"crypttab": crypttab_entries("vault UUID=UUID-SDB1 none")},
            "/etc/crypttab",
        ),
        (disk("/dev/sdb", held=True), {}, "held open"),
        (disk("/dev/sdb", read_only=True), {}, "read-only"),
        (disk("/dev/sdb", size=3 * GIB), {}, "too small"),
        (disk("/dev/sdb", logical_sector=4096), {"firmware": "bios"}, "only UEFI"),
    ],
)
def test_a_disk_in_use_cannot_be_chosen(spare, extra, reason):
    plan = plan_for(debian(spare, **extra))
    assert (plan.layout, plan.findings[0].code) == (None, "disk-unusable")
    assert reason in plan.findings[0].message


def test_every_device_of_a_mounted_btrfs_is_in_use():
    members = [disk(f"/dev/sd{letter}", filesystem="btrfs", uuid="shared") for letter in "bc"]
    machine = debian(*members, mounts=[mount("/data", "/dev/sdb", "btrfs", number="0:40")])
    assert obstacles(machine, machine.disks[2]) == ["is mounted at /data"]


def test_contents_that_could_not_be_seen_are_not_called_blank():
    assert [contents(disk("/dev/sdb", examined=seen)) for seen in (True, False)] == [
        "blank",
        "unknown",
    ]


@pytest.mark.parametrize(
    ("machine", "tables", "code"),
    [
        (debian(architecture="aarch64"), {}, "architecture"),
        (debian(distribution=Distribution(id="fedora"), packages={}), {}, "distribution"),
        (debian(distribution=Distribution(id="debian", version="11")), {}, "distribution"),
        (debian(unknown={"zfs": "timed out"}), {}, "probe-failed"),
        (debian(zfs=Zfs(loaded=True, imports_by_scan=True)), {}, "import-scan"),
        (debian(fstab="UUID=x /boot ext4 noauto"), {}, "not-mounted"),
        (debian(mounts=[mount("/", "rpool/ROOT/debian", "zfs")]), {}, "already-zfs"),
        (debian(mounts=[mount("/usr", "server:/usr", "nfs")]), {}, "source-filesystem"),
        (debian(mounts=[mount("/", "/dev/sda2", used=200 * GIB)]), {}, "too-small"),
        (
            debian(
                kernels=(Kernel(version="6.99", has_zfs=False, has_headers=True),),
                packages=PACKAGES | {"linux-headers-6.99": "1"},
            ),
            {},
            "kernel-without-zfs",
        ),
        (debian(disk("/dev/sdb", part("/dev/sdb1", "ntfs"))), {}, "other-system"),
        (debian(disk("/dev/sdb", logical_sector=4096)), {"pool": {"ashift": 9}}, "ashift"),
        (debian(), {"target": {"disks": ["/dev/sda2"]}}, "not-a-disk"),
        (debian(), {"target": {"disks": ["/dev/sda"]}}, "disk-unusable"),
        (debian(), {"target": {"disks": ["/dev/sdz"]}}, "disk-missing"),
        (debian(), {"target": {"disks": []}}, "no-disk"),
        (debian(), {"target": {"topology": "mirror"}}, "topology"),
        (debian(), {"source": {"root": "/dev/sda2"}}, "source-root"),
        (debian(), {"source": {"exclude": ["/var"]}}, "exclude-essential"),
        (debian(), {"source": {"mounts": {"/": "skip"}}}, "mount-choice"),
        (debian(), {"source": {"mounts": {"/typo": "copy"}}}, "unknown-mount"),
        (debian(), {"datasets": {"drop": ["/boot"]}}, "unknown-dataset"),
        (debian(), {"run": {"quiesce": "rescue"}}, "rescue-unsafe"),
        (
            debian(session=Session(is_root=True, at_console=True)),
            {"run": {"quiesce": "rescue"}},
            "rescue-unsafe",
        ),
    ],
)
def test_one_cause_gives_one_blocker(machine, tables, code):
    assert codes(plan_for(machine, **tables), "blocker") == [code]


def test_a_clashing_pool_name_gets_a_free_one_proposed():
    pool = part("/dev/sdc1", "zfs_member", label="rpool")
    assert (
        plan_for(debian(disk("/dev/sdb"), disk("/dev/sdc", pool))).findings[0].advice
        == 'Set pool.name to "rpool2".'
    )
    assert codes(plan_for(debian(disk("/dev/sdc", pool)), "/dev/sdc"), "blocker") == []


def test_boot_time_packages_go_into_the_copy_only():
    bare = debian(
        packages={
            name: version
            for name, version in PACKAGES.items()
            if "zfs" not in name and "headers" not in name
        },
        programs=("rsync", "mkfs.vfat"),
        kernels=(Kernel(version="6.12.1-amd64", has_zfs=False, has_headers=False),),
        zfs=Zfs(),
        has_contrib=False,
    )
    assert codes(plan_for(bare), "blocker") == ["packages-missing"]
    packages = plan_for(bare, prerequisites={"install": True}).job.packages
    assert set(packages.host) == {
        "zfsutils-linux",
        "zfs-zed",
        "zfs-dkms",
        "linux-headers-6.12.1-amd64",
        "gdisk",
    }
    assert (packages.target, packages.target_optional, packages.enable_contrib) == (
        ("zfs-initramfs",),
        ("linux-headers-amd64",),
        True,
    )


def test_with_nothing_missing_apt_is_not_run():
    plan = plan_for(debian(), prerequisites={"install": True})
    assert not [
        command
        for stage in stages_of(plan)
        for command in stage.commands
        if "apt-get" in command.argv
    ]


@pytest.mark.parametrize(
    ("grub", "sets", "expected"),
    [
        ("2.12-9", (), "grub2"),
        ("2.06-13", ("grub2-2.06",), "grub2-2.06"),
        ("2.06-13", (), "zol-0.6.1"),
    ],
)
def test_boot_pool_features_follow_grub(grub, sets, expected):
    machine = debian(
        packages=PACKAGES | {"grub2-common": grub}, zfs=Zfs(loaded=True, feature_sets=sets)
    )
    assert plan_for(machine).layout.boot_pool.options["compatibility"] == expected


def test_each_kind_of_mount_gets_its_treatment():
    machine = debian(
        disk("/dev/sdb"),
        disk("/dev/sdc", part("/dev/sdc1", "ext4"), part("/dev/sdc2", "xfs")),
        own=[part("/dev/sda3", "ext4"), part("/dev/sda4", "ntfs"), part("/dev/sda5", "swap")],
        mounts=[
            mount("/home", "/dev/sda3", options=("nosuid",)),
            mount("/windows", "/dev/sda4", "fuseblk"),
            mount("/data", "/dev/sdc1"),
            mount("/var", "/dev/sdc2", "xfs"),
            mount("/srv/www", "/dev/sda3", subtree="/owner/www"),
            mount("/net", "server:/export", "nfs4"),
        ],
        fstab="/dev/sda4 /windows ntfs\n/dev/sdc1 /data ext4\n/home/owner/www /srv/www none bind\n"
        "server:/export /net nfs\n/dev/sda5 none swap\n/swapfile none swap\n"
        "/dev/sr0 /media/cdrom udf noauto",
    )
    plan = plan_for(machine)
    assert treatments(plan) == {
        **dict.fromkeys(["/", "/home", "/var"], "copy"),
        **dict.fromkeys(["/windows", "/data", "/srv/www", "/net", "/media/cdrom"], "keep"),
        **dict.fromkeys(["/boot/efi", "/proc"], "skip"),
    }
    assert (plan.job.origin.retired, plan.selection.dispensable, plan.selection.swap_files) == (
        ("/dev/sda5",),
        ("/dev/sda4",),
        ("/swapfile",),
    )
    assert "zfs create -u -o setuid=off rpool/home" in commands_of(plan, "datasets")
    assert "/var" not in plan.layout.mounted_datasets
    assert (
        plan_for(machine, source={"mounts": {"/data": "copy"}}).layout.mounted_datasets["/data"]
        == "rpool/data"
    )


def test_mount_units_and_idle_automounts_are_kept():
    mounts = [
        mount("/snap/core/1", "/dev/loop0", "squashfs"),
        mount("/data", "systemd-1", "autofs"),
    ]
    fstab = "LABEL=data /data ext4 x-systemd.automount"
    plan = plan_for(debian(mounts=mounts, mount_units=("/snap/core/1",), fstab=fstab))
    kept = [m.target for m in plan.selection.mounts if m.treatment == "keep" and not m.virtual]
    assert kept == ["/snap/core/1", "/data"]


def test_the_container_store_gets_its_dataset_where_it_really_is():
    datasets = plan_for(
        debian(folders={"/var/lib/docker": "/srv/my store"})
    ).layout.mounted_datasets
    assert datasets == {
        "/": "rpool/ROOT/debian",
        "/boot": "bpool/BOOT/debian",
        "/srv/my store": "rpool/srv/my_store",
    }


def test_twin_disks_are_told_apart_only_within_one_boot():
    twins = (disk("/dev/sdb", serial=None), disk("/dev/sdc", serial=None))
    target = plan_for(debian(*twins), "/dev/sdc").layout.disks[0]
    assert confirmed_disk(twins, target, same_boot=True, wiping_began=False).path == "/dev/sdc"
    with pytest.raises(Refused, match="told apart"):
        confirmed_disk(twins, target, same_boot=False, wiping_began=False)


def test_writers_are_stopped_and_ways_in_are_kept():
    stopped = [
        "apt-daily.timer",
        "cron.service",
        "docker.service",
        "docker.socket",
        "postgresql@17-main.service",
        "systemd-tmpfiles-clean.timer",
    ]
    kept = [
        "ssh.service",
        "NetworkManager.service",
        "user@1000.service",
        "getty@tty1.service",
        "helper.service",
        "zinstall-worker.service",
    ]
    running = [Unit(name=name) for name in stopped + kept]
    running += [
        Unit(name="web.service", needs=("helper.service",)),
        Unit(name="web.socket", triggers=("web.service",)),
    ]
    assert units_to_stop(running, ["web.service"]) == stopped
