"""A live system under BIOS onto several disks, with a swap partition."""

import dataclasses
import re

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.vm import checks

pytestmark = pytest.mark.vm
PASSPHRASE = "asked for once"


def convert(bench, targets, topology, encryption):
    guest = bench.boot(bench.old, *targets)
    command = checks.write_answers(
        guest,
        *(disk.by_id for disk in targets),
        target={"topology": topology},
        pool={"encryption": encryption, "compression": "lz4"},
        swap={"kind": "partition", "size": "256M"},
    )
    if encryption != "none":
        command += f" --passphrase-file {checks.write_secret(guest, 'passphrase', PASSPHRASE)}"
    guest.run(f"{command} --install-missing")
    expected = checks.source_manifest(guest)
    guest.power_off()
    return expected


def test_luks_mirror_with_a_disk_from_a_usb_enclosure(make_bench):
    bench = make_bench(SMALL_BIOS)
    enclosed = bench.blank_disk("ENCLOSED", "8G", "usb")
    expected = convert(bench, [bench.new, enclosed], "mirror", "luks")
    disks = (bench.new, dataclasses.replace(enclosed, bus="sata"))

    # The passphrase is typed once, so a second question would stall this boot.
    guest = bench.boot(*disks, passphrase=PASSPHRASE)
    checks.assert_luks_mirror(guest)
    checks.assert_matches(guest, expected)
    guest.power_off()

    guest = bench.boot(disks[1], passphrase=PASSPHRASE)
    checks.assert_degraded_system(guest, expected)


def corrupt_and_scrub(guest, disk):
    assert "All is well" in guest.output("zinstall health")
    guest.run(f"dd if=/dev/zero of={disk.by_id}-part3 bs=1M seek=5 count=2000 oflag=direct")
    guest.run("zpool scrub -w bpool")
    report = guest.run("zinstall health", expect=1).output
    (warning,) = re.findall("warning: .*", report)
    assert re.search(f"serial {disk.serial}, .* in bpool has had .* checksum errors", warning)
    assert ("last scrub: within the last hour" in report, "@install" in report) == (True, True)


def test_raidz2_in_the_clear(make_bench):
    bench = make_bench(SMALL_BIOS)
    disks = [bench.new, *(bench.blank_disk(f"NEW{number}", "8G") for number in (2, 3, 4))]
    expected = convert(bench, disks, "raidz2", "none")

    guest = bench.boot(*disks)
    checks.assert_running(guest)
    (swap,) = checks.active_swap(guest)
    assert checks.layers_under(guest, swap) == ["raid1", *["part", "disk"] * 4]
    checks.assert_new_system(guest, swap=[swap])
    checks.assert_matches(guest, expected)
    checks.assert_shape(guest, "rpool", "raidz2", 4)
    checks.assert_shape(guest, "bpool", "mirror", 4)
    assert guest.output("zfs get -Ho value encryption rpool/home") == "off"
    corrupt_and_scrub(guest, disks[2])
