"""A crowded btrfs system with dracut, under Secure Boot, onto raidz3 over unlike disks."""

import pytest

from tests.lab import mok
from tests.lab.flavours import SECURE_BTRFS
from tests.vm import checks

pytestmark = pytest.mark.vm
MOK_PASSWORD = "enrol"
TUNING = {"recordsize": "16K", "compression": "lz4", "quota": "1G", "snapshots": False}
FOREIGN_MOUNTS = "grep -E '^[^#]* /mnt/' /etc/fstab"
WINDOWS_ENTRY = "efibootmgr | grep 'Windows Boot Manager'"


def convert_until_enrolment(guest, targets):
    convert = checks.write_answers(
        guest,
        *(disk.by_id for disk in targets),
        source={"containers": "continue"},
        target={"topology": "raidz3"},
        pool={"compression": "lz4", "arc_max": "512M"},
        swap={"kind": "zram", "size": "256M"},
        datasets={
            "add": ["/srv/database"],
            "drop": ["/var/cache"],
            "tune": {"/srv/database": TUNING},
        },
    )
    report = guest.run(f"{convert} --install-missing", expect=4).output
    assert ("mokutil --import" in report, "/.snapshots/yesterday" in report) == (True, True)
    assert guest.output("wipefs " + " ".join(disk.by_id for disk in targets)) == ""
    guest.run(
        f"mokutil --generate-hash={MOK_PASSWORD} >/run/hash; "
        "mokutil --import /var/lib/dkms/mok.pub --hash-file /run/hash"
    )


def make_data_pool(guest, disk):
    guest.run(f"modprobe zfs; zpool create tank {disk.by_id}; echo pooled >/tank/file")


def assert_secure_boot(guest):
    assert guest.output("mokutil --sb-state") == "SecureBoot enabled"
    assert "[none]" not in guest.output("cat /sys/kernel/security/lockdown")
    assert "panic=" in guest.output("cat /proc/cmdline")
    assert "DKMS" in guest.output("modinfo -F signer zfs")


def assert_pools_as_chosen(guest):
    checks.assert_shape(guest, "rpool", "raidz3", 4)
    checks.assert_shape(guest, "bpool", "mirror", 4)
    assert guest.output("zpool get -Ho value ashift rpool") == "12"
    dataset = guest.output("findmnt -no SOURCE /srv/database")
    properties = "recordsize,compression,quota,com.sun:auto-snapshot"
    found = guest.output(f"zfs get -Ho value {properties} {dataset}").split()
    assert found == ["16K", "lz4", "1G", "false"]
    guest.run("test -d /var/cache/debconf && ! mountpoint /var/cache || exit 1")
    assert guest.output("cat /sys/module/zfs/parameters/zfs_arc_max") == str(512 << 20)


def assert_everything_else_works(guest):
    assert guest.output("cat /mnt/bound/layer /mnt/fuse/layer") == "a layer\na layer"
    assert guest.output("cat /mnt/server/remote") == "on the server"
    assert guest.output("findmnt -no SOURCE /tank; cat /tank/file").split() == ["tank", "pooled"]
    assert guest.output("cat /srv/nested/file") == "in a subvolume of its own"
    guest.run("test ! -e /.snapshots/yesterday/owner")
    for engine in ("docker", "podman"):
        fresh = f"{engine} run --rm --network none localhost/tiny /usr/bin/cat /greeting"
        for command in (f"{engine} start --attach kept", fresh):
            assert "from a layer" in guest.output(command)


def test_under_secure_boot(make_bench):
    bench = make_bench(SECURE_BTRFS, bus="sata")
    targets = [
        bench.new,
        bench.blank_disk("FOURK", "8G", "nvme", sector_size=4096),
        bench.blank_disk("NEW3", "8G"),
        bench.blank_disk("NEW4", "8G"),
    ]
    tank = bench.blank_disk("TANK", "256M")
    disks = (bench.old, *targets, tank)
    guest = bench.boot(*disks)
    untouched = guest.output(f"{WINDOWS_ENTRY}; {FOREIGN_MOUNTS}")
    convert_until_enrolment(guest, targets)
    guest.power_off()

    mok.enrol(bench.start(*disks), MOK_PASSWORD)

    guest = bench.boot(*disks)
    make_data_pool(guest, tank)
    assert "signed by an enrolled key" in guest.output("zinstall resume")
    expected = checks.source_manifest(guest)
    guest.run("zinstall trial")
    guest.power_off()

    # The old disk stays in, since firmware may drop the entries of a disk that has gone.
    guest = bench.boot(*disks)
    checks.assert_new_system(guest, swap=["/dev/zram0"])
    checks.assert_matches(guest, expected)
    assert_secure_boot(guest)
    assert_pools_as_chosen(guest)
    assert_everything_else_works(guest)
    assert guest.output(f"{WINDOWS_ENTRY}; {FOREIGN_MOUNTS}") == untouched
