"""A rehearsal and a trial boot that fail, a repair, and then both again up to the commit."""

import json
import subprocess
import sys

import pexpect
import pytest

from tests.lab.bench import ZIPAPP
from tests.lab.guest import BOOT_SECONDS
from tests.vm import checks
from tests.vm.converted import AT, repair

pytestmark = pytest.mark.vm
HOOK = f"{AT}/usr/share/initramfs-tools/hooks/zfs"
# With its spare, the kernel guard would put the last initramfs back.
BUILD_WITHOUT_ZFS = f"""
    rm -r {AT}/boot/zinstall-spare
    chmod -x {HOOK}; zinstall recover shell update-initramfs -u; chmod +x {HOOK}
"""
# The old system's ledger writes in each of its boots.
TRIAL = "zinstall trial --even-if-stale"


def rehearse_on_the_host(converted, disks):
    before = checks.copies_of(disks)
    secret = converted.bench.folder / "share/secret"
    argv = [sys.executable, ZIPAPP, "rehearse", "--firmware=uefi", "--json"]
    argv += [f"--passphrase-file={secret}", *(disk.path for disk in disks)]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    checks.assert_unchanged(before)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def test_trial_fallback_and_commit(converted):
    bench, (old, *new) = converted.bench, converted.disks
    guest = converted.boot_old(old, *new)
    converted.open_for_writing(guest)
    guest.run(f"{BUILD_WITHOUT_ZFS}\nzinstall recover release; {TRIAL}")
    guest.power_off()

    status, report = rehearse_on_the_host(converted, new)
    assert (status, report["passed"], "initramfs" in report["cause"]) == (1, False, True), report
    assert any("(initramfs)" in line for line in report["console"])

    guest = bench.start(old, *new)
    guest.console.expect("Rebooting automatically", timeout=BOOT_SECONDS)
    guest.console.expect(pexpect.EOF, timeout=120)

    guest = converted.boot_old(old, *new)
    converted.open_for_writing(guest)
    assert repair(guest) == {"initramfs"}
    guest.run("sync; zpool sync")
    guest.cut_power()

    guest = converted.boot_old(old, *new)
    guest.run("zinstall recover release")
    assert "and exported" in guest.output("zinstall recover list")
    guest.run(TRIAL)
    guest.power_off()

    status, report = rehearse_on_the_host(converted, new)
    assert (status, report["passed"]) == (0, True), report

    guest = converted.boot_new(old, *new)
    checks.assert_matches(guest, converted.expected)
    assert "panic=" in guest.output("cat /proc/cmdline")
    assert (
        "zinstall commit" in (bench.folder / "console.log").read_text().rpartition("(automatic")[2]
    )
    guest.run("timeout 60 sh -c 'while systemctl -q is-active zinstall-trial; do sleep 1; done'")
    guest.cut_power()

    guest = converted.boot_old(old, *new)
    assert "not the new system" in guest.run("zinstall commit", expect=3).output
    guest.run(TRIAL)
    guest.power_off()

    guest = converted.boot_new(old, *new)
    guest.run("systemd-run --wait --unit=sore false", expect=1)
    assert "sore.service" in guest.run("zinstall commit", expect=3).output
    guest.run("systemctl reset-failed; zinstall commit; test ! -e /etc/motd.d/zinstall")
    guest.power_off()

    guest = converted.boot_new(old, *new)
    assert "panic=" not in guest.output("cat /proc/cmdline")
