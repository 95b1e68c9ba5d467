"""Pools that zinstall did not make. They hold no bootable system, so nothing is booted."""

import json

import pytest

from tests.lab.flavours import FILES, SMALL_BIOS
from tests.lab.guest import SHARE
from tests.vm import checks

pytestmark = pytest.mark.vm
SECRET = f"--passphrase-file {SHARE}/secret"


def mount(guest, options):
    """Returns what is mounted where, and the rest of the last event."""
    end = json.loads(
        guest.output(f"zinstall recover mount --at /r --json {options}").split("\n")[-1]
    )
    return {found["place"]: found["source"] for found in end["mounted"]}, end


def open_the_guides_layout(guest):
    assert "locked" in guest.run("zinstall recover mount rpool --at /r", expect=2).output
    asked = guest.run(f"zinstall recover mount rpool --at /r {SECRET}", expect=4).output
    assert "rpool/ROOT/debian (the one that boots)" in asked
    places, _ = mount(guest, f"rpool --root rpool/ROOT/debian --write {SECRET}")
    assert places.pop("/boot/efi").startswith("/dev/")
    assert places == {
        "/": "rpool/ROOT/debian",
        "/boot": "bpool/BOOT/debian",
        "/home": "rpool/home",
        "/var/log": "rpool/log",
    }


def fetch_and_roll_back(guest):
    states = "cat {0}/etc/state {0}/boot/state {0}/home/state"
    guest.run("zinstall recover browse good --at /then")
    assert guest.output(states.format("/then")).split() == ["first"] * 3
    assert "together" in guest.run("zinstall recover rollback later --yes", expect=3).output
    guest.run("zfs hold keep rpool/ROOT/debian@later")
    destroying = "zinstall recover rollback good --destroy-later"
    assert "has a hold" in guest.run(f"{destroying} --yes", expect=3).output
    guest.run("zfs release keep rpool/ROOT/debian@later")
    losses = guest.run(destroying, expect=2).output
    assert ("rpool/ROOT/debian@later" in losses, "changed /etc/state" in losses) == (True, True)
    guest.run(f"{destroying} --yes")
    assert guest.output(states.format("/r")).split() == ["first", "first", "second"]


def open_the_single_pool(guest):
    _, end = mount(guest, f"zroot {SECRET}")
    assert (end["locked"], guest.output("cat /r/vault/file")) == (["zroot/far"], "hidden")
    assert guest.output("findmnt -no TARGET -S zroot/linked") == "/r/opt"
    mount(guest, f"zroot --key-file {SHARE}/travelling.key")
    assert guest.output("cat /r/far/file") == "distant"


def meet_damage_beyond_a_rewind(guest, disk):
    before = checks.copies_of([disk])
    assert "damaged" in guest.output("zinstall recover list")
    for_good = "zinstall recover mount tank --at /r --write --rewind --accept-loss"
    assert "would not help" in guest.run(for_good, expect=3).output
    checks.assert_unchanged(before)


def rewind(guest, disk):
    before = checks.copies_of([disk])
    offer = guest.run("zinstall recover mount crashed --at /r", expect=4).output
    assert ("--rewind" in offer, "its state as of" in offer) == (True, True)
    guest.run("zinstall recover release")
    mount(guest, "crashed --rewind")
    assert guest.output("cat /r/crashed/state") == "3"
    guest.run("zinstall recover release")
    for_good = "crashed --rewind --write --force"
    assert (
        "--accept-loss" in guest.run(f"zinstall recover mount --at /r {for_good}", expect=4).output
    )
    checks.assert_unchanged(before)
    mount(guest, f"{for_good} --accept-loss")
    guest.run("zinstall recover release")
    assert guest.output("zpool import -R /again crashed; cat /again/crashed/state") == "3"


def read_the_state_of_a_pool_that_has_gone(guest):
    """`Host.read` counts on this error."""
    late = "exec 3</proc/spl/kstat/zfs/crashed/state; zpool export crashed; cat <&3"
    assert "Input/output error" in guest.run(late, expect=1).output


def meet_a_disk_beside_its_image(guest, disk, image):
    guest.run(f"dd if={disk.by_id} of={image.by_id} bs=4M conv=sparse,fsync; udevadm settle")
    refusal = guest.run("zinstall recover mount zroot --at /r --write --force", expect=3)
    assert "copies of one another" in " ".join(refusal.output.split())


def test_pools_made_by_others(make_bench):
    bench = make_bench(SMALL_BIOS)
    serials = ("GUIDE", "SINGLE", "DAMAGED", "CRASHED", "IMAGE")
    disks = {serial: bench.blank_disk(serial, "1G") for serial in serials}
    guest = bench.rescue(*disks.values())
    checks.write_secret(guest, "secret", "somebody else's")
    guest.run((FILES / "foreign-pools.sh").read_text())
    untouched = "findmnt -no TARGET,SOURCE; ls /dev/mapper /; zpool list -H"
    before = guest.output(untouched)

    open_the_guides_layout(guest)
    fetch_and_roll_back(guest)
    guest.run("zinstall recover release")
    open_the_single_pool(guest)
    guest.run("zinstall recover release")
    assert guest.output(untouched) == before
    meet_damage_beyond_a_rewind(guest, disks["DAMAGED"])
    rewind(guest, disks["CRASHED"])
    read_the_state_of_a_pool_that_has_gone(guest)
    meet_a_disk_beside_its_image(guest, disks["SINGLE"], disks["IMAGE"])
