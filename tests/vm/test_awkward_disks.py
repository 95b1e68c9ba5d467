"""Pools that are easily refused, beside disks that their own tools would write to."""

import pytest

from tests.lab.flavours import FILES, SMALL_BIOS
from tests.lab.guest import SHARE
from tests.vm import checks
from tests.vm.test_foreign_pools import SECRET, mount

pytestmark = pytest.mark.vm
SERIALS = ("LOGGED", "LEGACY", "USUAL", "RAID")
SOURCE_SECRET = f"--source-passphrase-file {SHARE}/secret"
DEVICES = """
    udevadm settle; lsblk -o NAME,RO; dmsetup table; losetup; grep ^md /proc/mdstat || true
    findmnt -no TARGET,SOURCE; zpool list -H; find /run/udev -name '*.rules'
"""


def prepare(bench):
    disks = [bench.blank_disk(serial, "600M") for serial in SERIALS]
    guest = bench.rescue(*disks)
    checks.write_secret(guest, "secret", "somebody else's")
    checks.load_drivers(guest, "dm-raid", "dm-snapshot", "dm-thin-pool")
    guest.run((FILES / "awkward-disks.sh").read_text())
    return guest, disks


def list_pools(guest):
    scan = guest.run(f"zinstall recover list --json {SECRET}").json()
    codes = {pool["name"]: [found["code"] for found in pool["findings"]] for pool in scan["pools"]}
    assert codes == {"logged": ["missing-log"], "plain": ["healthy"], "inner": ["healthy"]}
    assert (scan["locked"], scan["problems"]) == ([], [])


def read_without_the_log(guest):
    _, end = mount(guest, f"logged {SECRET}")
    assert guest.output("cat /r/logged/file") == "kept"
    assert "log device is missing" in end["findings"][0]["message"]
    refusal = guest.run("dd if=/dev/zero of=/dev/disk/by-id/virtio-LOGGED-part1 count=1", expect=1)
    assert "not permitted" in refusal.output
    guest.run("zinstall recover release")
    asked = guest.run("zinstall recover mount logged --at /r --write", expect=4).output
    assert "--discard-log" in asked


def read_the_legacy_pool(guest):
    places, end = mount(guest, "plain")
    home = "/run/zinstall/recovered/datasets/plain+home"
    assert (places, home in end["findings"][0]["message"]) == ({"/": "plain/root"}, True)
    assert guest.output(f"cat /r/file {home}/file").split() == ["root", "home"]
    guest.run("zinstall recover release")


def read_the_pool_on_lvm_in_luks(guest):
    mount(guest, f"inner {SECRET}")
    assert guest.output("cat /r/inner/file") == "within"
    guest.run("zinstall recover release")


def kill_and_release(guest, command):
    guest.run(f"""
        zinstall {command} &
        timeout 200 sh -c 'until [ -e /dev/mirrored/root ]; do sleep 0.1; done'
        kill -KILL $!; wait $! || true
        sleep 3; [ -e /dev/mirrored/root ]
        zinstall recover release
    """)


def open_rescue_sources(guest):
    found = guest.run(f"zinstall systems --json {SOURCE_SECRET}").json()
    names = {system["hostname"] for system in found["systems"]}
    assert (names, found["problems"]) == ({"usual", "arrayed", "active", "mirrored", "thin"}, [])
    machine = guest.run(f"zinstall probe --root /dev/mapper/mirrored-root {SOURCE_SECRET}").json()
    holders = [disk["serial"] for disk in machine["disks"] if "mirrored-root" in str(disk)]
    assert holders == ["RAID"]


def write(guest):
    mount(guest, "logged --write --discard-log")
    guest.run("echo more >/r/logged/file; zinstall recover release")
    mount(guest, f"inner --write {SECRET}")
    guest.run("echo more >/r/inner/file; zinstall recover release")
    assert guest.output("zpool import -m -R /again logged; cat /again/logged/file") == "more"
    guest.run("zpool export logged")


def test_awkward_disks(make_bench):
    guest, disks = prepare(make_bench(SMALL_BIOS))
    devices, contents = guest.output(DEVICES), checks.copies_of(disks)
    for step in (
        list_pools,
        read_without_the_log,
        read_the_legacy_pool,
        read_the_pool_on_lvm_in_luks,
        open_rescue_sources,
        lambda _: kill_and_release(guest, f"recover list {SECRET}"),
        lambda _: kill_and_release(guest, f"systems {SOURCE_SECRET}"),
    ):
        step(guest)
        assert guest.output(DEVICES) == devices
        checks.assert_unchanged(contents)
    write(guest)
    assert guest.output(DEVICES) == devices
