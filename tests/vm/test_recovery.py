"""A converted system, opened and repaired by a rescue system that has an rpool of its own."""

import re

import pytest

from tests.lab.guest import BOOT_SECONDS, SHARE
from tests.vm import checks
from tests.vm.converted import AT, PASSPHRASE, repair

pytestmark = pytest.mark.vm
OWN_POOL = "modprobe zfs; truncate -s 128M /var/own; zpool create -m /own rpool /var/own"
THESIS = "home/owner/papers/thesis.txt"


def assert_nothing_open(guest):
    assert guest.output("zpool list -Ho name") == "rpool"
    guest.run(f"test ! -e {AT} && mountpoint /own")


def read_everything(guest, converted):
    listing = guest.run("zinstall recover list --json").json()
    (pool,) = (pool for pool in listing["pools"] if pool["name"] == "rpool")
    assert (pool["last_use"]["host"], pool["used_elsewhere"], len(pool["disks"])) == (
        "lab",
        True,
        2,
    )
    mount = f"zinstall recover mount rpool --at {AT}"
    assert "--force" in guest.run(f"{mount} --write", expect=3).output
    assert (
        "not an empty folder" in guest.run("zinstall recover mount rpool --at /", expect=3).output
    )
    wrong = checks.write_secret(guest, "wrong", "not that one")
    assert "passphrase" in guest.run(f"{mount} --passphrase-file {wrong}", expect=2).output
    assert_nothing_open(guest)

    guest.console.sendline(f"PATH={SHARE}/bin:$PATH {mount}")
    for typed in ("nor this one", PASSPHRASE):
        guest.console.expect("Passphrase \\(or", timeout=180)
        guest.console.sendline(typed)
    guest.console.expect("Nothing on the disk", timeout=180)
    guest.run(
        f"mountpoint {AT}/boot/efi && ls {AT}/boot/vmlinuz-* && ! touch {AT}/root/x || exit 1"
    )
    inside = f"zinstall recover shell python3 - {checks.OWNERS_FOLDERS} <{SHARE}/bin/manifest"
    found = dict(line.split("\t") for line in guest.output(inside).split("\n"))
    changing = {"b'/var/lib/ledger/entries'": None}
    assert found | changing == converted.expected[0] | changing
    sheet = guest.output(f"cat {AT}/boot/efi/zinstall/RECOVERY.txt")

    holder = guest.output(f"cd {AT}/home; sleep 600 >/dev/null 2>&1 & echo $!")
    assert f"sleep (process {holder})" in guest.run("zinstall recover release", expect=1).output
    guest.run(f"kill {holder}; zinstall recover release")
    assert_nothing_open(guest)
    return sheet


def follow_sheet(guest, sheet, section):
    """Line by line and as written, with the passphrase typed where it is asked for."""
    text = re.search(rf"(?ms)^{section}\. .*?(?=^[A-C]\. |\Z)", sheet)[0]
    lines = re.findall(r"(?m)^ {4}(.*)", text)
    assert lines
    guest.run("\n".join(f"{line} <{SHARE}/secret" for line in lines))


def test_opened_on_another_machine(converted):
    _, *new = converted.disks
    guest = converted.boot_new(*new)
    checks.assert_shape(guest, "rpool", "mirror", 2)
    guest.cut_power()

    before = checks.copies_of(new)
    guest = converted.bench.rescue(*new)
    guest.run(OWN_POOL)
    sheet = read_everything(guest, converted)
    assert PASSPHRASE not in sheet
    follow_sheet(guest, sheet, "A")
    assert guest.output(f"cat /mnt/recovered/{THESIS}") == "the only copy"
    follow_sheet(guest, sheet, "C")

    controller = f"/sys/block/$(lsblk -ndo NAME {new[0].by_id})/device/.."
    guest.run(f"echo 1 >{controller}/remove; udevadm settle")
    assert "It is degraded" in guest.output("zinstall recover list")
    guest.run(f"zinstall recover mount rpool --at {AT} {converted.secret}")
    assert guest.output(f"mountpoint -q {AT}/boot/efi; cat {AT}/{THESIS}") == "the only copy"
    guest.run("zinstall recover release; sync")
    checks.assert_unchanged(before)

    guest.run("echo 1 >/sys/bus/pci/rescan; udevadm settle")
    follow_sheet(guest, sheet, "B")
    follow_sheet(guest, sheet, "C")
    guest.power_off()
    checks.assert_matches(converted.boot_new(*new), converted.expected)


def test_a_wrong_host_id_and_a_wiped_efi_partition(converted):
    bench, (_, *new) = converted.bench, converted.disks
    guest = converted.boot_new(*new)
    guest.run("zgenhostid -f 0x00ddba11; update-initramfs -u")
    guest.power_off()
    bench.start(*new).console.expect("in use from another system", timeout=BOOT_SECONDS)

    guest = converted.bench.rescue(*new)
    guest.run(OWN_POOL)
    converted.open_for_writing(guest)
    cache = f"{AT}/etc/zfs/zfs-list.cache/rpool"
    sound = guest.output(f"cut -f 1,2,6,9 {cache}; printf 'rpool/gone\\t/gone\\ton\\n' >>{cache}")
    assert repair(guest) == {"host-id", "cache"}
    assert guest.output(f"cut -f 1,2,6,9 {cache}") == sound
    assert "plain copy" in guest.run("zinstall recover rollback copied --yes", expect=3).output
    guest.run("zinstall recover release")
    guest.power_off()

    guest = converted.boot_new(*new)
    guest.run("umount /boot/efi")
    for disk in new:
        guest.run(f"dd if=/dev/zero of={disk.by_id}-part2 bs=1M count=16 conv=fsync")
    guest.power_off()
    stuck = ["No bootable option", "Shell> "]
    bench.start(*new).console.expect(stuck, timeout=BOOT_SECONDS)

    bench.forget_firmware()
    guest = converted.bench.rescue(*new)
    converted.open_for_writing(guest)
    assert repair(guest, "--boots-here") == {"grub", "firmware"}
    guest.run("zinstall recover release")
    guest.power_off()

    guest = converted.boot_new(*new)
    checks.assert_matches(guest, converted.expected)
    started = guest.output("efibootmgr | sed -n 's/^BootCurrent: //p'")
    assert "Debian on ZFS" in guest.output(f"efibootmgr | grep ^Boot{started}")
    assert guest.output("zfs list -Ho name -t snapshot rpool/ROOT/debian | grep -c repair") == "2"
    guest.run("test -s /boot/efi/zinstall/RECOVERY.txt")
