"""Debian 12 on LUKS, LVM and XFS, without ZFS, converted from a Debian 13 rescue system."""

import pytest

from tests.lab.computer import RESCUE_ARGUMENT
from tests.lab.flavours import LUKS_LVM, SOURCE_PASSPHRASE
from tests.lab.guest import SHARE
from tests.vm import checks

pytestmark = pytest.mark.vm
PASSPHRASE = "a new one for the pool"
ROOT = "/dev/mapper/vg-root"
OPEN_SOURCE = f"""
    printf %s '{SOURCE_PASSPHRASE}' | cryptsetup open /dev/disk/by-id/virtio-OLD-part2 by_hand
    vgchange -qay vg; udevadm settle
"""
CLOSE_SOURCE = """
    umount -R /mnt; udevadm settle
    vgchange -qan vg; cryptsetup close by_hand; sync /dev/disk/by-id/virtio-OLD
"""
CRASH = f"mount {ROOT} /mnt; touch /mnt/root/last-words; xfs_io -x -c 'shutdown -f' /mnt"
MOUNT_SOURCE = f"""
    mount {ROOT} /mnt; mount -o ro /dev/vg/var /mnt/var; mount -o ro /dev/vg/home /mnt/home
"""


def find_the_system(guest, unlock):
    locked = guest.run("zinstall systems --json").json()
    assert not [system for system in locked["systems"] if system["hostname"] == "lab"]
    assert len(locked["locked"]) == 2
    found = guest.run(f"zinstall systems --json {unlock}").json()
    (system,) = (system for system in found["systems"] if system["hostname"] == "lab")
    assert (system["device"], system["filesystem"]) == (ROOT, "xfs")
    assert "12" in system["name"]


def assert_refusals(guest, convert, unlock):
    assert "passphrase" in guest.run(convert, expect=2).output
    assert "journal" in guest.run(f"{convert} {unlock}", expect=3).output
    assert guest.output("wipefs /dev/disk/by-id/virtio-NEW") == ""


def replay_journal_and_take_manifest(guest):
    guest.run(OPEN_SOURCE + MOUNT_SOURCE)
    listing = guest.output(f"chroot /mnt python3 - {checks.OWNERS_FOLDERS} <{SHARE}/bin/manifest")
    files = dict(line.split("\t") for line in listing.split("\n"))
    assert len(files) > 20
    ledger = guest.output("cat /mnt/var/lib/ledger/entries")
    guest.run(CLOSE_SOURCE)
    return files, ledger


def assert_converted(guest, expected):
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected)
    checks.assert_shape(guest, "rpool", "raidz1", 3)
    checks.assert_shape(guest, "bpool", "mirror", 3)
    assert guest.output("zfs get -Ho value encryption rpool/home") == "aes-256-gcm"
    assert guest.output("zpool get -Ho value compatibility rpool") == "openzfs-2.1-linux"
    assert guest.output("hostid") == "0badf00d"
    assert RESCUE_ARGUMENT not in guest.output("cat /proc/cmdline")
    assert guest.output("lsblk -no FSTYPE,MOUNTPOINT /dev/mapper/data_crypt") == "btrfs  /data"
    assert guest.output("cat /data/file") == "elsewhere"
    assert "old_crypt" not in guest.output("sed '/^#/d' /etc/crypttab")


def test_from_a_rescue_system(make_bench):
    bench = make_bench(LUKS_LVM)
    data = bench.old_disks[1]
    targets = [bench.new, bench.blank_disk("NEW2", "8G"), bench.blank_disk("NEW3", "8G")]
    guest = bench.rescue(*bench.old_disks, *targets)
    unlock = f"--source-passphrase-file {checks.write_secret(guest, 'old', SOURCE_PASSPHRASE)}"
    secret = f"--passphrase-file {checks.write_secret(guest, 'passphrase', PASSPHRASE)}"
    convert = checks.write_answers(
        guest,
        *(disk.by_id for disk in targets),
        source={"root": ROOT},
        target={"topology": "raidz1"},
        pool={"compression": "lz4"},
    )
    convert += f" --install-missing {secret}"

    before = checks.copies_of(bench.old_disks)
    find_the_system(guest, unlock)
    checks.assert_unchanged(before)

    guest.run(OPEN_SOURCE + CRASH + CLOSE_SOURCE)
    before = checks.copies_of(bench.old_disks)
    assert_refusals(guest, convert, unlock)
    checks.assert_unchanged(before)

    expected = replay_journal_and_take_manifest(guest)
    before = checks.copies_of(bench.old_disks)
    guest.run(f"{convert} {unlock} --until copy")
    guest.cut_power()

    guest = bench.rescue(*targets, *bench.old_disks)
    guest.run("test ! -e /var/lib/zinstall")
    guest.run(f"zinstall resume {secret} {unlock}")
    assert guest.output("zpool list -H") == ""
    guest.power_off()
    checks.assert_unchanged(before)

    guest = bench.boot_unlocking_over_ssh(*targets, data, passphrase=PASSPHRASE)
    assert_converted(guest, expected)
    # GRUB 2.06 cannot read a pool whose top dataset has a snapshot, given the wrong features.
    guest.run("zfs snapshot -r bpool@x; update-initramfs -u; update-grub")
    guest.power_off()

    guest = bench.boot(*targets, data, passphrase=PASSPHRASE)
    assert_converted(guest, expected)
