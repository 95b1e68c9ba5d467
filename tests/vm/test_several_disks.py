"""A live system under BIOS onto a mirror in LUKS, with a swap partition."""

import dataclasses

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.vm import checks

pytestmark = pytest.mark.vm
PASSPHRASE = "asked for once"


def test_luks_mirror_with_a_disk_from_a_usb_enclosure(make_bench):
    bench = make_bench(SMALL_BIOS)
    enclosed = bench.blank_disk("ENCLOSED", "8G", "usb")
    guest = bench.boot_source(bench.old, bench.new, enclosed)
    convert = checks.write_answers(
        guest,
        bench.new.by_id,
        enclosed.by_id,
        target={"topology": "mirror"},
        pool={"encryption": "luks", "compression": "lz4"},
        swap={"kind": "partition", "size": "256M"},
    )
    secret = checks.write_secret(guest, "passphrase", PASSPHRASE)
    guest.run(f"{convert} --install-missing --passphrase-file {secret}")
    expected = checks.source_manifest(guest)
    guest.power_off()
    disks = (bench.new, dataclasses.replace(enclosed, bus="sata"))

    # The passphrase is typed once, so a second question would stall this boot.
    guest = bench.boot(*disks, passphrase=PASSPHRASE)
    checks.assert_luks_mirror(guest)
    checks.assert_matches(guest, expected)
    guest.power_off()

    guest = bench.boot(disks[1], passphrase=PASSPHRASE)
    checks.assert_degraded_system(guest, expected)
