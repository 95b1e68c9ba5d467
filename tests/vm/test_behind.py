"""A stock system that is behind and has no ZFS: its conversion, a bad upgrade, and a late disk."""

import dataclasses
import os
import re

import pytest

from tests.lab import archive, repository
from tests.lab.flavours import BEHIND_UEFI
from tests.lab.guest import SHARE
from tests.vm import checks

pytestmark = pytest.mark.vm
REALLY_COMPILES = bool(os.environ.get("ZINSTALL_LAB_COMPILE"))
STAND_IN = "/etc/dkms/zfs.conf"
APT = "DEBIAN_FRONTEND=noninteractive apt-get -y -o Dpkg::Use-Pty=0"
LATE_SECONDS = 60


def kernel_in(repo):
    return next((repo / "prebuilt").iterdir()).name


def change_the_kernel(bench):
    guest = bench.boot(bench.old, bench.new)
    guest.run(f"mkfs.ext4 -qL forgotten {bench.new.by_id}; ! command -v gcc dkms zpool")
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4"})
    offer = guest.run(f"{convert} --install-missing", expect=4).output
    assert "left Debian's archive" in " ".join(offer.split())
    assert kernel_in(archive.current_archive()) in offer
    assert "Reboot into" in " ".join(
        guest.run("zinstall resume --answer install", expect=4).output.split()
    )
    assert guest.output(f"blkid -p -s LABEL -o value {bench.new.by_id}") == "forgotten"
    guest.power_off()


def get_zfs(bench):
    guest = bench.boot(bench.old, bench.new)
    assert guest.output("uname -r") == kernel_in(archive.current_archive())
    images = guest.output("stat -c '%n %Y' /boot/initrd.img-*")
    guest.run(f"mv {STAND_IN} /root" if REALLY_COMPILES else "true")
    shown = guest.run("zinstall resume --until prerequisites", timeout=4 * 3600).output
    guest.run(f"mv /root/zfs.conf {STAND_IN}" if REALLY_COMPILES else "true")
    assert re.search(f"{'Compiling ZFS' if REALLY_COMPILES else 'packages'}, .* so far", shown)
    assert guest.output("stat -c '%n %Y' /boot/initrd.img-*") == images
    assert guest.output("ls /etc/apt/sources.list.d") == "debian.sources"
    guest.run("grep -x 'Components: main contrib' /etc/apt/sources.list.d/debian.sources")
    return guest


def finish_and_boot(bench, guest):
    guest.run("zinstall resume")
    expected = checks.source_manifest(guest)
    entry = checks.journal(guest)["firmware_entry"]
    order = guest.output(f"efibootmgr --delete-bootnum --bootnum {entry} | grep BootOrder")
    assert guest.output("zinstall trial >/dev/null; efibootmgr | grep BootOrder") == order
    guest.power_off()

    guest = bench.boot(bench.old, bench.new)
    assert "panic=" in guest.output("cat /proc/cmdline")
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected)
    checks.assert_next_boot_works(guest)
    return guest


def survive_a_failed_build(bench, guest):
    """The stand-in for the compile has no modules for the next kernel yet."""
    working, broken = guest.output("uname -r"), kernel_in(archive.next_kernel())
    guest.run(f"echo 'deb [trusted=yes] file:{SHARE}/next trixie main' >/etc/apt/sources.list")
    said = guest.run(f"{APT} update; {APT} full-upgrade", expect=100).output
    mend = f"zinstall-kernels mend {broken}"
    assert mend in said
    # As any later upgrade of GRUB or of another kernel would.
    guest.run("update-grub")
    guest.power_off()

    guest = bench.boot(bench.new, fresh_firmware=True)
    assert guest.output("uname -r; findmnt -no FSTYPE /").split() == [working, "zfs"]
    assert mend in guest.output("cat /run/motd.dynamic")
    findings = guest.run("zinstall health --json", expect=1).json()["findings"]
    (held,) = (finding for finding in findings if finding["level"] != "note")
    assert broken in held["message"]
    return guest, re.findall("`(.*?)`", held["advice"])[0]


def mend_and_boot_late(bench, guest, mend):
    guest.run(f"cp -r {SHARE}/next/prebuilt/* /{repository.PREBUILT}\n{mend}")
    guest.run('test -z "$(dpkg --audit)"')
    guest.run("echo older >/boot/efi/zinstall/loader-versions")
    assert "updating GRUB" in guest.output("dpkg --configure -a")
    late = f"usb-storage.delay_use={LATE_SECONDS}"
    guest.run(f"sed -i 's/ quiet / quiet {late} /' /boot/grub/grub.cfg")
    guest.power_off()

    guest = bench.boot(dataclasses.replace(bench.new, bus="usb"), fresh_firmware=True)
    assert guest.output("uname -r") == kernel_in(archive.next_kernel())
    appeared = guest.output("dmesg | grep 'Attached SCSI disk'")
    assert float(re.findall(r"\d+\.\d+", appeared)[0]) > LATE_SECONDS
    checks.assert_new_system(guest)
    assert "zinstall-kernels" not in guest.output("cat /run/motd.dynamic")
    assert "All is well" in guest.output("zinstall health")


def test_a_system_that_is_behind(make_bench):
    bench = make_bench(BEHIND_UEFI, unpacked=False)
    archive.offer(bench, "archive", archive.current_archive())
    archive.offer(bench, "next", archive.next_kernel())
    change_the_kernel(bench)
    guest = finish_and_boot(bench, get_zfs(bench))
    mend_and_boot_late(bench, *survive_a_failed_build(bench, guest))
