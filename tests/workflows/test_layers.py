"""Looking into other people's devices, and leaving them as they were."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest
from pydantic import SecretStr

from tests.support.fakes.bystander import PASSPHRASE, Bystander
from tests.support.fakes.computer import Crash, write_files
from tests.support.fakes.stacks import PARTITION, PLAIN, RAID, Stacks
from tests.workflows.test_recovery import ignore, recovery_control_on
from zinstall.model.errors import Failure
from zinstall.probe.rescue.layers import open_layers
from zinstall.system import block, luks, zfs
from zinstall.system.host import Host
from zinstall.system.runner import find_program


@pytest.fixture(autouse=True)
def as_root(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)


async def scan(machine):
    return (await recovery_control_on(machine).scan()).problems


async def open_source(machine):
    async with open_layers(machine.host, [SecretStr(PASSPHRASE)]) as layers:
        return tuple(layers.problems)


@pytest.mark.parametrize("attributes", [PLAIN, RAID])
@pytest.mark.parametrize("look", [scan, open_source])
async def test_killed_at_any_command_a_look_leaves_nothing_after_release(scratch, look, attributes):
    whole = Stacks(scratch / "whole", attributes)
    assert (await look(whole), whole.leftovers(), whole.writes) == ((), [], 0)
    assert ("lvm", "vgchange") in [argv[:2] for argv in whole.history]
    for moment in range(len(whole.history)):
        machine = Stacks(scratch / str(moment), attributes)
        machine.crash_at = moment
        with contextlib.suppress(Crash):
            await look(machine)
        machine.dead = False
        await recovery_control_on(machine).release(ignore)
        assert (machine.leftovers(), machine.writes) == ([], 0)


async def test_raid_stays_closed_where_its_writes_cannot_be_caught(scratch):
    machine = Stacks(scratch, RAID)
    machine.has_snapshots = False
    assert "dm-snapshot" in (await open_source(machine))[0]
    assert (machine.leftovers(), machine.writes) == ([], 0)


async def test_what_was_open_or_read_only_before_stays_so(scratch):
    machine = Stacks(scratch, RAID)
    found = {"/dev/mapper/theirs": PARTITION, "/dev/mapper/vg-root": "/dev/mapper/theirs"}
    machine.mapped = dict(found)
    await open_source(machine)
    assert (machine.mapped, machine.writes) == (found, 0)

    machine.mapped, machine.frozen = {}, {PARTITION}
    write_files(scratch, {"sys/dev/block/9:9/ro": "1"})
    await open_source(machine)
    assert machine.leftovers() == [PARTITION]


async def test_a_volume_in_use_is_named_and_closed_later(scratch):
    machine = Stacks(scratch)
    machine.in_use = {"/dev/mapper/vg-root"}
    assert "vg-root is in use" in (await scan(machine))[0]
    with pytest.raises(Failure, match="vg-root"):
        await recovery_control_on(machine).release(ignore)
    assert PARTITION in machine.frozen
    machine.in_use = set()
    await recovery_control_on(machine).release(ignore)
    assert machine.leftovers() == []


async def test_a_virtual_machine_keeps_its_disk_writable(scratch):
    machine = Stacks(scratch)
    machine.lend_to_a_program()
    await scan(machine)
    assert ("blockdev", "--setro", PARTITION) not in machine.history


def test_an_overlays_memory_is_no_disk():
    overlay = {"name": "/dev/mapper/zinstall-overlay-7-0", "type": "dm"}
    loops = [
        {"name": f"/dev/loop{n}", "type": "loop", "size": 9, "maj:min": f"7:{n}"} for n in (0, 1)
    ]
    listing = json.dumps({"blockdevices": [loop | {"children": [overlay]} for loop in loops]})
    assert [disk.path for disk in block.parse_lsblk(listing)] == ["/dev/loop0"]


@pytest.mark.skipif(not find_program("cryptsetup"), reason="needs cryptsetup")
async def test_reading_leaves_a_damaged_second_header_as_it_is(tmp_path):
    image, keys = tmp_path / "image", [b"wrong\n", b"right\n"]
    image.write_bytes(bytes(4 << 20))
    quick = "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", "--luks2-keyslots-size=1M"
    formatting = find_program("cryptsetup"), "luksFormat", "-q", "--disable-locks", *quick, image
    subprocess.run(formatting, input=keys[1], check=True)
    with image.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(4096), 16384)
    before = shutil.copy(image, tmp_path / "before").read_bytes()
    assert await luks.open_volume(
        Host(), str(image), "x", keys, "--test-passphrase", read_only=True
    )
    assert image.read_bytes() == before


@pytest.mark.parametrize("label", ["My disk", 'M-a "\\x41" $ü', "a\nID_FS_TYPE=x"])
async def test_a_label_is_read_as_it_was_written(tmp_path, label):
    image, host = tmp_path / "image", Host()
    image.write_bytes(bytes(1 << 20))
    await host.query("mkswap", "--label", label, image)
    found = await block.signature(host, str(image))
    assert (found["TYPE"], found["LABEL"]) == ("swap", label)


@pytest.mark.parametrize(
    ("counter", "labels", "guid", "devices"),
    [
        ("5\n", {"5": "tank"}, "5", 0),
        (None, {"5": "tank", "6": "other", "99": "tank"}, "5", 1),
        (None, {"5": "tank", "6": "tank"}, "", 2),
    ],
)
async def test_a_suspended_pool_is_known_without_asking_zfs(
    scratch, counter, labels, guid, devices
):
    machine = Bystander(scratch)
    machine.publish = lambda: None
    counters = {"state": "SUSPENDED"} | ({"guid": counter} if counter else {})
    write_files(scratch / "proc/spl/kstat/zfs/tank", counters)
    member = {"type": "disk", "size": 9, "fstype": "zfs_member"}
    rows = [member | {"name": f"/dev/d{n}", "uuid": n, "label": name} for n, name in labels.items()]
    machine.lsblk = lambda *_: json.dumps({"blockdevices": rows})
    _, tank = await zfs.imported_pools(machine.host)
    assert (tank.guid, len(tank.devices)) == (guid, devices)
    assert not [argv for argv in machine.history if "tank" in argv]
