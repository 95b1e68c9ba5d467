"""A system without ZFS or contrib: refusals, installing, aborting, then raidz2 in rescue mode."""

import re

import pytest

from tests.lab.flavours import BARE_BIOS
from tests.lab.guest import PROMPT, SHARE
from tests.vm import checks

pytestmark = pytest.mark.vm
BY_ID = "/dev/disk/by-id/virtio-"
NEW = f"{BY_ID}NEW"
OCCUPY = f"""
    mkfs.ext4 -q {BY_ID}MOUNTED; mount {BY_ID}MOUNTED /mnt
    mkswap -q {BY_ID}SWAP; swapon {BY_ID}SWAP
    vgcreate -q spare {BY_ID}LVM; lvcreate -qy -L 8M -n volume spare
    mdadm --create /dev/md0 --quiet --run --level=1 --raid-devices=2 --bitmap=none {BY_ID}MD missing
    echo throwaway | cryptsetup luksFormat -q --pbkdf pbkdf2 --iter-time 1 {BY_ID}LUKS
    echo throwaway | cryptsetup open {BY_ID}LUKS vault
    mkfs.ext4 -qL forgotten {NEW}
    udevadm settle
"""
REASONS = {
    "OLD": "holds the running system",
    "MOUNTED": "is mounted at /mnt",
    "SWAP": "is in use as swap",
    "LVM": "holds the LVM volume",
    "MD": "holds the md array",
    "LUKS": "holds the open LUKS volume",
    "TINY": "is too small",
}


def reasons_by_serial(guest):
    return {
        disk["serial"]: " ".join(disk["reasons"])
        for disk in guest.run("zinstall disks --json").json()
    }


def assert_refusals(guest):
    found = reasons_by_serial(guest)
    assert found["NEW"] == ""
    for serial, reason in REASONS.items():
        assert reason in found[serial]
    for disk, cause in (
        (f"{BY_ID}LVM", "LVM volume"),
        (f"{BY_ID}OLD-part2", "a partition"),
        ("/dev/sdz", "no disk"),
    ):
        assert (
            cause
            in guest.run(checks.write_answers(guest, disk) + " --install-missing", expect=3).output
        )
    convert = checks.write_answers(guest, NEW)
    missing = guest.run(convert, expect=3).output
    for name in ("contrib", "zfs-dkms", "zfsutils-linux", "gdisk", "zfs-initramfs"):
        assert name in missing
    assert (
        "--erase"
        in guest.run(convert.replace(f"--erase {NEW}", "--erase /dev/vda"), expect=2).output
    )
    guest.run(f"install -m 755 {SHARE}/bin/zinstall /tmp/zinstall")
    assert "root" in guest.run(f"runuser -u owner -- /tmp/{convert}", expect=3).output
    guest.run("test ! -e /var/lib/zinstall")


def assert_raidz2_in_the_clear(guest):
    checks.assert_running(guest)
    (swap,) = checks.active_swap(guest)
    assert checks.layers_under(guest, swap) == ["raid1", *["part", "disk"] * 4]
    checks.assert_new_system(guest, "rpool2", "start", swap=[swap])
    checks.assert_shape(guest, "rpool2", "raidz2", 4)
    checks.assert_shape(guest, "start", "mirror", 4)
    assert guest.output("zfs get -Ho value encryption rpool2/home") == "off"
    assert guest.output("zpool get -Ho value ashift rpool2") == "13"


def corrupt_and_scrub(guest, disk):
    assert "All is well" in guest.output("zinstall health")
    guest.run(f"dd if=/dev/zero of={disk.by_id}-part3 bs=1M seek=5 count=2000 oflag=direct")
    guest.run("zpool scrub -w start")
    report = guest.run("zinstall health", expect=1).output
    (warning,) = re.findall("warning: .*", report)
    assert re.search(f"serial {disk.serial}, .* in start has had .* checksum errors", warning)
    assert ("last scrub: within the last hour" in report, "@install" in report) == (True, True)


def test_from_nothing_to_a_booted_system(make_bench):
    bench = make_bench(BARE_BIOS)
    busy = [
        bench.blank_disk(serial, "4G")
        for serial in ("MOUNTED", "SWAP", "LVM", "MD", "LUKS", "POOL")
    ]
    targets = [bench.new, *(bench.blank_disk(f"NEW{number}", "8G") for number in (2, 3, 4))]
    guest = bench.boot_source(bench.old, *targets, *busy, bench.blank_disk("TINY", "1G"))
    guest.run(OCCUPY)
    assert_refusals(guest)

    convert = checks.write_answers(
        guest, NEW, prerequisites={"install": True}, pool={"compression": "lz4"}
    )
    guest.run("echo 'install zfs /bin/false' >/etc/modprobe.d/broken.conf")
    assert "module does not load" in guest.run(convert, expect=3).output
    assert guest.output(f"blkid -p -s LABEL -o value {NEW}") == "forgotten"
    guest.run("rm /etc/modprobe.d/broken.conf")

    guest.run(f"{convert} --until quiesce")
    guest.run(
        "dpkg -s zfsutils-linux gdisk && ! dpkg -s zfs-initramfs && ! systemctl is-active ledger"
    )
    assert "unfinished" in guest.run(convert, expect=3).output
    guest.run("zinstall abort; systemctl is-active ledger cron")
    assert guest.output("zpool list -H") == ""

    guest.run(f"zpool create -o cachefile=none -m none rpool {BY_ID}POOL; udevadm settle")
    assert "imported pool rpool" in reasons_by_serial(guest)["POOL"]
    assert 'Set pool.name to "rpool2"' in guest.run(convert, expect=3).output
    guest.run("zpool export rpool")
    pool = {"name": "rpool2", "boot_name": "start", "compression": "lz4", "ashift": 13}
    convert = checks.write_answers(
        guest,
        *(disk.by_id for disk in targets),
        target={"topology": "raidz2"},
        prerequisites={"install": True},
        pool=pool,
        swap={"kind": "partition", "size": "256M"},
        run={"quiesce": "rescue"},
    )
    assert "systemctl rescue" in guest.run(convert, expect=4).output

    guest.console.sendline("systemctl rescue")
    guest.console.expect("root password|Password", timeout=180)
    guest.console.sendline("lab")
    guest.console.expect(PROMPT, timeout=60)
    guest.mount_share()
    assert "still in rescue mode" in guest.output("zinstall resume")
    expected = checks.source_manifest(guest)
    guest.power_off()

    guest = bench.boot(*targets, busy[-1])
    assert_raidz2_in_the_clear(guest)
    checks.assert_matches(guest, expected)
    assert guest.output("dkms status zfs").endswith(": installed")
    assert "DKMS" in guest.output("modinfo -F signer zfs")
    corrupt_and_scrub(guest, targets[2])
