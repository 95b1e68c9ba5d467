"""The rescue stick: how it starts, what it leaves alone, and whole jobs done on it by keys."""

import re

import pexpect
import pytest

from tests.lab import mok, repository
from tests.lab.computer import Computer
from tests.lab.console import Console
from tests.lab.flavours import BEHIND_UEFI, KEPT_UEFI, Flavour
from tests.lab.guest import BOOT_SECONDS, SHARE
from tests.lab.network import Network
from tests.lab.stick import LAYOUT_PAGE, Stick, leave_shell, open_shell, stick_folder
from tests.lab.terminal import Terminal
from tests.vm import checks, released

pytestmark = pytest.mark.vm
PASSPHRASE = "typed at the stick"
# All of it is in use when the power goes, so that opening any of it would replay something.
FILL_THE_DISK = """
    disk=/dev/disk/by-id/virtio-FULL
    sgdisk $(seq -f --new=%g:0:+320M 8) --typecode=1:ef00 --typecode=2:8200 $disk; udevadm settle
    mkfs.vfat $disk-part1; mkswap $disk-part2; swapon $disk-part2
    mdadm --create --run /dev/md/pair --level=1 --raid-devices=2 $disk-part[34] </dev/null
    vgcreate -q group $disk-part5; lvcreate -qn volume -l 100%FREE group
    mkfs.ext4 -q /dev/md/pair; mkfs.ext4 -q /dev/group/volume
    mkfs.btrfs -q $disk-part6; mkfs.xfs -q $disk-part7; zpool create -m /mnt/pool pool $disk-part8
    for device in /dev/md/pair /dev/group/volume $disk-part[167]; do
        mount -m $device /mnt/${device##*/}
    done
    for folder in /mnt/*; do echo unsaved >$folder/file; done; sync
"""
IN_USE = """
    grep -s ^md /proc/mdstat || true; dmsetup ls | grep -v 'No devices' || true
    zpool list -H; swapon --show; lsblk -no MOUNTPOINTS /dev/disk/by-id/virtio-FULL
"""
KEEP_MODULES = f"""
    mount /dev/disk/by-id/virtio-OLD-part2 /mnt
    folder=/mnt/{repository.PREBUILT}/$(uname -r)/module
    mkdir -p $folder; cp /lib/modules/$(uname -r)/updates/*.ko $folder
    echo 'APT::Default-Release "trixie";' >/mnt/etc/apt/apt.conf.d/release; umount /mnt
"""


@pytest.fixture(scope="module")
def built():
    return stick_folder()


def stick_in(folder, built, **firmware):
    return Stick(Computer(folder, Flavour("stick", install=(), **firmware)), built / "stick.iso")


def assert_ready(guest):
    checks.assert_running(guest)
    assert guest.output("zfs version | wc -l") == "2"
    assert int(guest.output("free -m | awk '/^Mem/ {print $2}'")) <= 1024


def choose_a_layout_on_the_screen(guest, pictures):
    """On a German keyboard, the key that QEMU calls y types z."""
    console = Console(guest, pictures)
    console.look("layout", LAYOUT_PAGE)
    console.press("g", "g")
    assert "> German " in console.look("german", "> German ")
    console.press("enter")
    console.look("home", "This is a rescue system")
    console.press("f4")
    console.look("shell", "root@rescue")
    console.press("y", "y", "y")
    console.look("typed", "# zzz")


def test_the_stick_under_a_bios_leaves_the_disks_alone(folder, built):
    assert (built / "stick.iso").stat().st_size < 500_000_000
    stick = stick_in(folder, built, uefi=False)
    with stick.computer as computer:
        disk = computer.blank_disk("FULL", "4G")
        guest, terminal = stick.boot(disk, as_cd=True)
        open_shell(guest, terminal)
        assert_ready(guest)
        guest.run(FILL_THE_DISK)
        guest.cut_power()

        before = checks.copies_of([disk])
        guest, terminal = stick.boot(disk)
        open_shell(guest, terminal)
        assert_ready(guest)
        choose_a_layout_on_the_screen(guest, folder)
        assert guest.output(IN_USE) == ""
        guest.power_off()
        checks.assert_unchanged(before)


def log_in(network, password):
    """Returns what the server says, and the fingerprint that the client saw."""
    client = network.with_password("hostname")
    client.expect(r"(SHA256:\S+?)\.?\r", timeout=60)
    fingerprint = client.match[1]
    client.sendline("yes")
    if client.expect(["password: ", pexpect.EOF], timeout=60) == 0:
        client.sendline(password)
        client.expect(pexpect.EOF, timeout=60)
    return client.before.strip(), fingerprint


def test_the_stick_under_uefi_is_reached_over_ssh(folder, built):
    stick, network = stick_in(folder, built, uefi=True), Network()
    with stick.computer:
        guest, terminal = stick.boot(as_cd=True, extra=network.options)
        open_shell(guest, terminal)
        assert_ready(guest)
        assert guest.output("passwd -S root").split()[1] == "L"
        lower = "/run/stick/system"
        found = f"grep -rls 'PRIVATE KEY' {lower}/etc {lower}/root {lower}/var || true"
        assert guest.output(found) == ""
        assert network.run(built / "key", "hostname") == "rescue"
        assert "Permission denied (publickey)" in log_in(network, "")[0]

        terminal = leave_shell(guest)
        terminal.pick("Work from another computer")
        terminal.pick("Turn SSH off")
        terminal.pick("Turn SSH on")
        shown = terminal.wait_for("ssh root@10.0.2.15", "The password is", "Turn SSH off")
        password = re.search(r"password is (\w+)", shown)[1]
        assert log_in(network, password) == ("rescue", re.search(r"SHA256:\S+", shown)[0])


def test_the_stick_under_secure_boot_guides_the_enrolment(folder, built):
    stick = stick_in(folder, built, uefi=True, secure_boot=True)
    with stick.computer:
        guest, terminal = stick.boot()
        terminal.pick("Let Secure Boot load")
        terminal.pick("Enrol the key")
        password = re.search(r"password: (\w+)", terminal.wait_for("password:", "Later"))[1]
        terminal.pick("Restart now")
        guest.console.expect(pexpect.EOF, timeout=BOOT_SECONDS)
        mok.enrol(stick.switch_on(), password, after_countdown=False)

        guest, terminal = stick.boot()
        assert "Secure Boot" not in terminal.text
        open_shell(guest, terminal)
        assert_ready(guest)
        assert guest.output("mokutil --sb-state") == "SecureBoot enabled"
        assert "[integrity]" in guest.output("cat /sys/kernel/security/lockdown")


def prepare_the_stand_in(stick, bench):
    """For the compile, which takes hours under emulation. Returns the owner's files."""
    guest, terminal = stick.boot(bench.old)
    open_shell(guest, terminal)
    guest.run(KEEP_MODULES)
    guest.run("mount -o ro /dev/disk/by-id/virtio-OLD-part2 /mnt; ! ls /mnt/usr/{bin/gcc,sbin/zfs}")
    listing = guest.output(f"chroot /mnt python3 - {checks.OWNERS_FOLDERS} <{SHARE}/bin/manifest")
    ledger = guest.output("cat /mnt/var/lib/ledger/entries")
    guest.power_off()
    return dict(line.split("\t") for line in listing.split("\n")), ledger


def convert_by_keys(terminal):
    terminal.pick("Convert an installed system")
    terminal.pick('Debian GNU/Linux 13 (trixie) "lab"')
    terminal.wait_for("Nothing stands in the way", timeout=300)
    terminal.press("enter")
    terminal.pick("/dev/vdb")
    terminal.pick("Pools")
    terminal.wait_for("Encryption")
    terminal.press("right", "enter")
    terminal.wait_for("Summary", "encrypted")
    terminal.press("home", "enter")
    terminal.wait_for("The same again")
    terminal.press(PASSPHRASE, "enter", PASSPHRASE, "enter")
    terminal.wait_for("zfs-initramfs")
    terminal.press("enter")
    terminal.wait_for("To begin, type", timeout=600)
    terminal.press("erase vdb", "enter")
    terminal.wait_for("What to do next", timeout=3600)


def repair_by_keys(terminal):
    for way in ("Recover a ZFS pool", "rpool", "Open it for writing"):
        terminal.pick(way)
    terminal.wait_for("empty or new folder")
    terminal.press("enter")
    terminal.wait_for("rpool is encrypted")
    terminal.press(PASSPHRASE, "enter")
    for way in ("Find out why", "In this machine", "Take a snapshot, and repair the boot"):
        terminal.pick(way)
    terminal.wait_for("passes the audit", timeout=1200)
    terminal.press("enter")
    terminal.pick("Release it")
    terminal.wait_for("Released")


def boot_converted(bench, expected, **options):
    guest = bench.boot(bench.new, passphrase=PASSPHRASE, **options)
    checks.assert_new_system(guest, swap=[checks.ENCRYPTED_SWAP])
    checks.assert_matches(guest, expected)
    return guest


def test_a_conversion_and_a_repair_from_the_stick_with_no_network(make_bench, built):
    bench = make_bench(BEHIND_UEFI, unpacked=False)
    stick = Stick(bench, built / "stick.iso")
    expected = prepare_the_stand_in(stick, bench)
    before = checks.copies_of([bench.old])
    convert_by_keys(stick.boot(bench.old, bench.new, memory="2G")[1])
    bench.stop()
    checks.assert_unchanged(before)

    guest = boot_converted(bench, expected, fresh_firmware=True)
    guest.run(f"umount /boot/efi; dd if=/dev/zero of={bench.new.by_id}-part2 bs=1M count=16")
    guest.run("rm /boot/grub/grub.cfg")
    guest.power_off()
    bench.forget_firmware()
    bench.start(bench.new).console.expect(["No bootable option", "Shell> "], timeout=BOOT_SECONDS)

    repair_by_keys(stick.boot(bench.new)[1])
    checks.assert_next_boot_works(boot_converted(bench, expected))


def test_a_restore_from_the_stick(make_bench, built):
    bench = make_bench(KEPT_UEFI, unpacked=False)
    vault = bench.overlay(released.backed_up_folder() / "vault.qcow2", "VAULT")
    before = checks.copies_of([vault])
    _, terminal = Stick(bench, built / "stick.iso").boot(bench.new, vault, memory="2G")
    for way in ("Restore a backup", "On /dev/vdb"):
        terminal.pick(way)
    terminal.wait_for("The backup is encrypted")
    terminal.press(released.PASSPHRASE, "enter")
    terminal.wait_for("Choose the backup")
    terminal.press("enter")
    for way in ("/dev/vda", "In this machine"):
        terminal.pick(way)
    terminal.wait_for('type "erase vda"')
    terminal.press("erase vda", "enter")
    terminal.wait_for("The system is restored", "starts the restored system first", timeout=900)
    bench.stop()
    checks.assert_unchanged(before)

    guest = bench.boot(bench.old, bench.new, passphrase=released.PASSPHRASE)
    checks.assert_new_system(guest)
    assert guest.output("cat /home/owner/letter") == "as the first release saved it"


def test_a_live_system_without_zfs_gets_it(folder, built):
    """The stick, stripped of what makes it one, with its packages as the mirror."""
    stick = stick_in(folder, built, uefi=False)
    with stick.computer:
        guest, terminal = stick.boot(memory="4G")
        terminal.press("ctrl+c")
        guest.login()
        (guest.share / "stand-in").write_text(repository.SKIP_THE_COMPILE)
        guest.run(f"""
            folder=/{repository.PREBUILT}/$(uname -r)/module; mkdir -p $folder
            rmmod zfs spl; mv /lib/modules/$(uname -r)/updates/*.ko $folder; depmod
            dpkg --purge zfsutils-linux; rm -r /etc/zinstall-stick
            install -D {SHARE}/stand-in /etc/dkms/zfs.conf
            echo 'deb [trusted=yes] file:/run/stick/medium/packages ./' >/etc/apt/sources.list
        """)
        assert "get-zfs" in guest.run("zinstall recover list", expect=3).output
        terminal = Terminal.in_guest(guest, "zinstall")
        terminal.pick("Install ZFS in this rescue system")
        terminal.pick("Install it")
        terminal.wait_for("> Convert an installed system", timeout=1800, unless="did not work")
        terminal.press("ctrl+c")
        guest.login().run("truncate -s 128M /run/disk; zpool create pool /run/disk")
