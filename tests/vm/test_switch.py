"""The switch: on busy machines, through power cuts and an upgrade, and falling back."""

import contextlib
import dataclasses
import signal
from functools import partial

import pexpect
import pytest

from tests.lab.flavours import BUSY_BIOS, BUSY_UEFI, SMALL_UEFI
from tests.lab.guest import BOOT_SECONDS, PASSPHRASE_PROMPT, SHARE
from tests.lab.network import Network
from tests.vm import checks, packages, switching

pytestmark = pytest.mark.vm
SECRET = "tangerine dream 47"
UNLOCK = f"--passphrase-file {SHARE}/secret"
OLD_SYSTEM_NEXT = "efibootmgr -n $(efibootmgr | sed -nE 's/^Boot(....). debian\\b.*/\\1/p')"
LAST_WORDS = """
    printf '[Service]\\nType=oneshot\\nRemainAfterExit=yes\\nExecStart=true\\nExecStop=%s\\n' \
        'dd if=/dev/urandom of=/srv/last bs=1M count=80' >/run/systemd/system/last.service
    systemctl start last
"""
DATA_DISK = """
    mkfs.ext4 -qL data /dev/disk/by-id/virtio-DATA
    echo 'LABEL=data /data ext4 x-systemd.device-timeout=20' >>/etc/fstab
    systemctl daemon-reload; udevadm settle; mount /data
"""


@contextlib.contextmanager
def what_if(bench):
    """Gives copies of the old and the new disk, and afterwards the firmware is as it was."""
    variables = bench.variables and bench.variables.read_bytes()
    yield bench.throwaway(bench.old), bench.throwaway(bench.new)
    bench.stop()
    if variables:
        bench.variables.write_bytes(variables)


def prepare_under_bios(bench, reports):
    guest = bench.boot(bench.old, bench.new, extra=reports.port)
    checks.write_secret(guest, "secret", SECRET)
    switching.prepare(guest, bench, UNLOCK, encryption="native", console_access=True)
    guest.run("systemd-run --wait --unit=sore false", expect=1)
    return guest


def switch_under_bios(bench, reports, guest):
    begin = partial(switching.begin, guest, f"{UNLOCK} --unlock-within 1")
    return switching.switch_while_busy(guest, reports, begin)


def arrive_under_bios(bench, reports, tokens):
    guest = bench.boot(bench.old, bench.new, passphrase=SECRET, extra=reports.port)
    checks.assert_new_system(guest)
    switching.assert_committed(guest)
    reports.assert_stored(guest, tokens)
    for unit in ("sore", "newly-sore"):
        guest.run(f"systemd-run --wait --unit={unit} false", expect=1)
    assert switching.notice(guest).endswith("before the switch: newly-sore.service")
    guest.power_off()


def stay_and_undo(bench, reports):
    guest = bench.boot(bench.old, bench.new, passphrase=SECRET, extra=reports.port)
    assert "zinstall.switch" not in guest.output("cat /proc/cmdline")
    assert guest.output("findmnt -no SOURCE /") == "rpool/ROOT/debian"
    said = guest.output("echo new >/home/owner/since; zinstall commit --undo --yes")
    assert "added /home/owner/since" in said
    guest.power_off()

    # The new disk comes first here, and has to pass on to the old one.
    guest = bench.boot(bench.new, bench.old, extra=reports.port)
    switching.assert_old_system(guest, "was undone")


def leave_the_prompt_unanswered(bench):
    with what_if(bench) as disks:
        guest = bench.start(*disks)
        guest.console.expect(PASSPHRASE_PROMPT, timeout=BOOT_SECONDS)
        assert "got no further" in switching.await_reset(guest, 200)
        switching.assert_old_system(bench.boot(*disks), "not given in time")


def test_a_busy_encrypted_switch_under_bios(make_bench):
    bench = make_bench(BUSY_BIOS)
    reports = switching.Acknowledgements(bench)
    tokens = switch_under_bios(bench, reports, prepare_under_bios(bench, reports))
    leave_the_prompt_unanswered(bench)
    arrive_under_bios(bench, reports, tokens)
    stay_and_undo(bench, reports)


def prepare_in_the_wizard(bench, guest):
    """Returns the screen of a second connection, since the first is dropped during the copy."""
    connect = partial(bench.network.terminal, bench.network.admit(guest), f"{SHARE}/bin/zinstall")
    connection, screen = connect()
    for phrase in (
        "Convert this system",
        "Choose the disk to erase",
        "Continue with these answers",
        "in the copy only: sanoid",
    ):
        screen.wait_for(phrase)
        screen.press("enter")
    screen.wait_for('To begin, type "erase vdb"')
    screen.press("erase vdb", "enter")
    screen.wait_for("Converting", "Live pass 1", timeout=600)
    connection.kill(signal.SIGKILL)
    connection.close()
    screen = connect()[1]
    screen.wait_for("Converting")
    screen.wait_for("> Switch now", timeout=1500)
    return screen


def switch_in_the_wizard(reports, guest, screen):
    def begin():
        screen.press("enter")
        screen.wait_for("Type yes to switch")
        screen.press("yes", "enter")
        screen.wait_for("Rebooting.", timeout=900)

    return switching.switch_while_busy(guest, reports, begin)


def start_without_the_data_disk(bench, data):
    with what_if(bench) as disks:
        assert "Not all filesystems" in switching.await_reset(bench.start(*disks), 240)
        guest = bench.boot(*disks, bench.throwaway(data))
        switching.assert_old_system(guest, "failed its checks")
        # That boot has written nothing that a second attempt would have to ask about.
        guest.run("zinstall sync --until pools")


def arrive_under_uefi(bench, reports, tokens, data):
    guest = bench.boot(bench.old, bench.new, data, extra=reports.port)
    checks.assert_running(guest)
    assert guest.output("findmnt -no SOURCE /") == "rpool/ROOT/debian"
    switching.assert_committed(guest)
    reports.assert_stored(guest, tokens)
    guest.power_off()


def test_a_busy_switch_in_the_wizard_over_ssh(make_bench):
    bench = make_bench(BUSY_UEFI)
    bench.network, reports = Network(), switching.Acknowledgements(bench)
    data = bench.blank_disk("DATA", "64M")
    guest = bench.boot(bench.old, bench.new, data, extra=reports.port)
    guest.run(DATA_DISK)
    tokens = switch_in_the_wizard(reports, guest, prepare_in_the_wizard(bench, guest))
    start_without_the_data_disk(bench, data)
    arrive_under_uefi(bench, reports, tokens, data)


def with_caches(bench):
    return [dataclasses.replace(disk, volatile=True) for disk in (bench.old, bench.new)]


def after_a_cut(bench, expected, phrase):
    guest = bench.boot(*with_caches(bench))
    switching.assert_old_system(guest, phrase)
    checks.assert_matches(guest, expected, "/home /var/lib/ledger")
    return guest


def owners_files(guest):
    ledger = guest.output("cat /var/lib/ledger/entries; sync")
    return checks.manifest(guest, "/home /var/lib/ledger"), ledger


def cut_before_and_in_the_final_pass(bench, guest):
    expected, entry = owners_files(guest), checks.journal(guest)["firmware_entry"]
    # The firmware then tries the new disk first, which has to pass on to the old one.
    guest.run(f"zinstall switch --yes --at $(date -d '1 hour' +%H:%M); efibootmgr -n {entry}")
    guest.cut_power()

    guest = after_a_cut(bench, expected, "did not take place")
    guest.run(LAST_WORDS)
    assert "set up again" not in switching.begin(guest)
    guest.slow_down(bench.new, bps_wr=2_000_000)  # so that the pass is under way on any host
    under_way = r"zinstall: (Looking for changes|Final pass: [\d.]+ \w+ of)"
    guest.console.expect(under_way, timeout=switching.SHUTDOWN_SECONDS)
    assert guest.console.expect([pexpect.TIMEOUT, r"Final pass: \d+ file"], timeout=15) == 0
    guest.cut_power()
    guest = after_a_cut(bench, expected, "did not finish")
    assert guest.output("stat -c %s /srv/last; rm /srv/last") == str(80 * 2**20)
    return guest


def upgrade_and_cut_after_the_final_pass(bench, guest):
    kernel, package = packages.offer_next_kernel(guest)
    guest.run(f"dpkg --force-depends --install {package}")
    expected = owners_files(guest)
    assert "so the boot is set up again" in switching.begin(guest)
    guest.console.expect(r"Final pass: \d+ file", timeout=switching.SHUTDOWN_SECONDS)
    guest.cut_power()
    return after_a_cut(bench, expected, "did not finish"), kernel


def succeed(bench, guest, kernel):
    expected = owners_files(guest)
    switching.switch(guest)
    guest = bench.boot(bench.old, bench.new)
    switching.assert_committed(guest)
    assert_it_stays(bench, guest, expected, kernel)


def assert_it_stays(bench, guest, expected, kernel):
    guest.cut_power()
    guest = bench.boot(bench.old, bench.new)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected, "/home /var/lib/ledger")
    assert guest.output("uname -r") == kernel
    assert "closed" in guest.output("cat /var/lib/ledger/entries").removeprefix(expected[1])
    guest.run(OLD_SYSTEM_NEXT)
    guest.power_off()
    switching.assert_old_system(bench.boot(bench.old, bench.new), "THIS IS THE OLD SYSTEM")


def repair_brings_the_marks_back(bench):
    bench.guest.run(OLD_SYSTEM_NEXT)
    bench.guest.power_off()
    variables = bench.variables.read_bytes()
    guest = bench.rescue(bench.new)
    guest.run(f"wipefs --all {bench.new.by_id}-part2; udevadm settle")
    guest.run("zinstall recover mount rpool --at /mnt/opened --write --force")
    guest.run("zinstall recover repair --yes; zinstall recover release")
    guest.power_off()
    bench.variables.write_bytes(variables)  # the repair was on another machine
    switching.assert_old_system(bench.boot(bench.old, bench.new), "THIS IS THE OLD SYSTEM")


def test_a_switch_through_power_cuts_and_a_kernel_upgrade(make_bench):
    bench = make_bench(SMALL_UEFI)
    guest = bench.boot(*with_caches(bench))
    switching.prepare(guest, bench)
    guest = cut_before_and_in_the_final_pass(bench, guest)
    guest, kernel = upgrade_and_cut_after_the_final_pass(bench, guest)
    succeed(bench, guest, kernel)
    repair_brings_the_marks_back(bench)
