"""Conversions onto several disks, with LUKS and swap, on the pretend computer."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.fakes.computer import KERNEL, Computer
from tests.support.fakes.control import FakeControl
from tests.support.fakes.devices import SWAP_UNIT, tree
from tests.support.fakes.states import SECRET, STORAGE_PACKAGES, boots_from, storage_state
from zinstall.model.errors import Refused

_uninterrupted = {}


async def convert(control, topology="mirror", count=2, encryption="luks", **options):
    computer = control.computer
    computer.packages += STORAGE_PACKAGES
    for letter in "cdef"[len(computer.spares) : count - 1]:
        computer.add_disk(f"/dev/vd{letter}")
    return await control.convert(
        passphrase=SECRET,
        target={"disks": [disk["name"] for disk in computer.disks], "topology": topology},
        pool={"encryption": encryption},
        swap={"kind": "partition", "size": "1G"},
        datasets={"drop": ["/home"]},
        **options,
    )


def open_layers(computer):
    devices = (device for disk in computer.disks for device in tree(disk))
    return [device["name"] for device in devices if device["type"] not in ("disk", "part")]


@pytest.mark.parametrize(
    ("topology", "count", "encryption"), [("mirror", 2, "luks"), ("raidz1", 3, "none")]
)
async def test_every_disk_gets_loaders_and_a_journal(
    computer, control, topology, count, encryption
):
    end = await convert(control, topology, count, encryption)
    assert end.outcome == "done", end.text
    assert {name: (pool.shape, len(pool.members)) for name, pool in computer.pools.items()} == {
        "rpool": (topology, count),
        "bpool": ("mirror", count),
    }
    for disk in computer.disks:
        assert boots_from(computer, disk)
        journal = json.loads(computer.on_efi("zinstall/journal.json", disk["name"]).read_text())
        assert {node["state"] for node in journal["nodes"]} == {"done"}
    assert len(computer.firmware_entries) == count
    assert computer.copy_of("usr/local/sbin/zinstall-update-loaders").stat().st_mode & 0o100
    assert open_layers(computer) == []
    files = [path for path in computer.folder.rglob("*") if path.is_file()]
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in repr(computer.history)

    computer.unplug(computer.target)
    computer.boot_converted()
    assert SWAP_UNIT in computer.running


async def reference(scratch):
    if not _uninterrupted:
        control = FakeControl(Computer(Path(tempfile.mkdtemp(dir=scratch))))
        assert (await convert(control, until="datasets")).outcome == "paused"
        _uninterrupted.update(storage_state(control.computer))
    return _uninterrupted


@pytest.mark.parametrize("cause", ["kill", "power cut"])
@pytest.mark.parametrize(
    ("node", "moment", "word"),
    [
        ("partition", "before", None),
        ("partition", "inside", "mkfs.vfat"),
        ("partition", "inside", "/dev/vdc"),  # one disk is done, and the other untouched
        ("partition", "after", None),
        ("pools", "before", None),
        ("pools", "inside", "open"),
        ("pools", "inside", "guid"),  # the root pool exists, and the journal does not know
        ("pools", "inside", "compatibility=grub2"),
        ("pools", "after", None),
    ],
)
async def test_a_crash_resumes_to_the_same_state(
    computer, control, scratch, node, moment, word, cause
):
    control.crash_at(node, moment, word)
    assert (await convert(control)).outcome == "interrupted"
    if cause == "power cut":
        computer.reboot()
    end = await control.go_on(passphrase=SECRET, until="datasets")
    assert end.outcome == "paused", end.text
    assert storage_state(computer) == await reference(scratch)
    assert control.state.load().pool_guids == {name: p.guid for name, p in computer.pools.items()}
    assert computer.count("--zap-all") == 2


async def test_a_swap_mirror_that_udev_started_is_made_again(computer, control):
    control.crash_at("boot", "inside", "update-grub")
    await convert(control)
    computer.reboot()
    assert open_layers(computer)
    end = await control.go_on(passphrase=SECRET)
    assert end.outcome == "done", end.text
    assert computer.copy_of("etc/mdadm/mdadm.conf").read_text().count("ARRAY") == 1
    assert (open_layers(computer), len(computer.firmware_entries)) == ([], 2)


async def test_another_passphrase_never_reformats_a_pool(computer, control):
    await convert(control, until="pools")
    for attempt in (None, "not the right one"):
        end = await control.go_on(passphrase=attempt)
        assert (end.outcome, end.question.key) == ("refused", "passphrase")
    assert computer.count("luksFormat") == 2


async def test_no_disk_is_erased_unless_all_are_still_free(computer, control):
    await convert(control, until="prerequisites")
    computer.spares[0] |= {"fstype": "ext4", "uuid": "filled-since"}
    end = await control.go_on(passphrase=SECRET)
    assert (end.outcome, computer.count("wipefs")) == ("refused", 0)
    assert "VDC" in end.text


async def test_either_disks_journal_will_do_but_both_disks_are_needed(computer, control):
    await convert(control, until="pools")
    shutil.rmtree(control.state.folder)
    computer.unplug(computer.target)
    assert (await control.status()).journal.node("pools").state == "done"
    end = await control.go_on(passphrase=SECRET)
    assert (end.outcome, "serial NEW" in end.text) == ("refused", True)


async def test_the_newer_of_two_journal_copies_counts(computer, control):
    await convert(control, until="partition")
    behind = computer.on_efi("zinstall/journal.json", "/dev/vdc").read_text()
    await control.go_on(passphrase=SECRET, until="pools")
    computer.on_efi("zinstall/journal.json", "/dev/vdc").write_text(behind)
    shutil.rmtree(control.state.folder)
    assert (await control.status()).journal.node("pools").state == "done"


async def test_a_member_that_the_initramfs_would_not_unlock_fails_the_audit(computer, control):
    await convert(control, until="boot")
    image = computer.copy_of(f"boot/initrd.img-{KERNEL}")
    second = control.state.load().layout.disks[1]
    image.write_text(image.read_text().replace(second.partition("rpool").guid, "other"))
    end = await control.go_on(passphrase=SECRET)
    assert (end.outcome, f"does not unlock {second.luks_name}" in end.text) == ("failed", True)
    assert not any(computer.on_efi("EFI", disk["name"]).exists() for disk in computer.disks)


@pytest.mark.parametrize("word", ["open", "guid", "compatibility=grub2"])
async def test_abort_closes_what_a_killed_worker_left_open(computer, control, word):
    control.crash_at("pools", "inside", word)
    await convert(control)
    await control.abort(print)
    assert open_layers(computer) == []
    assert not any(pool.imported for pool in computer.pools.values())
    assert all(disk["children"] for disk in computer.disks)


async def test_wiping_clears_every_disk_and_firmware_entry(computer, control):
    await convert(control)
    computer.reboot()
    with pytest.raises(Refused, match="cannot be examined"):  # LUKS hides whether it was booted
        await control.abort(print, wipe=True)
    await control.abort(print, wipe=True, even_if_booted=True)
    assert [disk["children"] for disk in computer.disks] == [[], []]
    assert (computer.pools, computer.volumes, computer.firmware_entries) == ({}, {}, [])


async def test_no_disk_is_wiped_while_one_is_in_use(computer, control):
    await convert(control, until="pools")
    computer.spares[0]["children"][1]["mountpoints"] = ["/mnt"]
    with pytest.raises(Refused, match="mounted at /mnt"):
        await control.abort(print, wipe=True)
    assert computer.count("--zap-all") == 2
