"""A conversion that the first release begins, and this one finishes."""

import shutil

import pytest

from tests.lab.flavours import SMALL_BIOS
from tests.vm import checks
from tests.vm.released import released_zipapp

pytestmark = pytest.mark.vm


def test_begun_by_the_first_release(make_bench):
    bench = make_bench(SMALL_BIOS, unpacked=False)
    shutil.copy(released_zipapp(), bench.folder / "share/bin/released")
    guest = bench.boot_source(bench.old, bench.new)
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4"})
    guest.run(f"{convert.replace('zinstall', 'released', 1)} --until copy")
    guest.run("echo between the two >/home/owner/later; zinstall resume")
    attempts = {node["name"]: node["attempts"] for node in checks.journal(guest)["nodes"]}
    assert [attempts[name] for name in ("partition", "pools", "datasets")] == [1, 1, 1]
    expected = checks.source_manifest(guest)
    guest.power_off()

    guest = bench.boot(bench.new)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected)
    checks.assert_next_boot_works(guest)
    guest.run("truncate --size=1M /boot/initrd.img-*")
    assert "The next boot may fail" in guest.run("zinstall health", expect=1).output
