"""The attach workflow, on a pretend computer that was converted and has booted the result."""

import tempfile
import uuid
from pathlib import Path

import pytest

from steps.attach.nodes import NODES
from tests.support.fakes.computer import KERNEL, Computer
from tests.support.fakes.control import FakeControl
from tests.support.fakes.conversions import converted_once
from tests.support.fakes.devices import SWAP_UNIT
from tests.support.fakes.states import (
    SECRET,
    STORAGE_PACKAGES,
    boot_files,
    boots_from,
    storage_state,
)
from zinstall.engine.events import EventReader
from zinstall.model.errors import Refused
from zinstall.system.runner import Result

NEW = "/dev/vdd"
# A command in the middle of each node's work. With nothing to install, prerequisites has none.
INSIDE = {
    "partition": "mkfs.vfat",
    "encrypt": "open",
    "swap": "mdadm",
    "initramfs": "unmkinitramfs",
    "pools": "bpool",
    "resilver": "allocated",
    "boot": "efibootmgr",
}
_uninterrupted = {}


@pytest.fixture
def boot(computer, monkeypatch):
    monkeypatch.setattr("steps.common.members.POLL_SECONDS", 0)

    async def boot(encryption="luks", degraded=False, on=computer):
        on.become(await converted(encryption, degraded))
        if degraded:
            on.unplug(on.target)
        on.boot_converted()
        return on.add_disk(NEW)

    return boot


async def converted(encryption, is_mirror):
    return await converted_once(
        STORAGE_PACKAGES,
        ["/dev/vdc"] * is_mirror,
        passphrase=SECRET,
        target={"disks": ["/dev/vdb", "/dev/vdc"], "topology": "mirror"} if is_mirror else {},
        pool={"encryption": encryption},
        swap={"kind": "partition", "size": "1G"},
    )


def members(computer):
    return {name: list(pool.members) for name, pool in computer.pools.items()}


@pytest.mark.parametrize("encryption", ["none", "native", "luks"])
async def test_a_single_disk_becomes_a_mirror_that_boots_from_the_new_one(
    computer, control, boot, encryption
):
    new = await boot(encryption)
    end = await control.attach(NEW, passphrase=SECRET if encryption == "luks" else None)
    assert end.outcome == "done", end.text
    assert [(p.shape, len(p.members), p.looks_left) for p in computer.pools.values()] == [
        ("mirror", 2, 0)
    ] * 2
    assert all(boots_from(computer, disk) for disk in computer.disks)
    assert SWAP_UNIT in computer.running
    assert new["children"][3]["fstype"] == "linux_raid_member"
    assert "mdadm --run" in boot_files(computer)["etc/systemd/system/zinstall-swap-array.service"]
    events = EventReader(control.state.events_path).new_events()
    progress = [event.progress for event in events if event.kind == "progress"]
    assert ("Resilvering rpool", 500, 1000) in [(p.activity, p.done, p.total) for p in progress]
    assert SECRET not in repr(computer.history)

    computer.unplug(computer.target)
    computer.boot_converted()
    assert SWAP_UNIT in computer.running


async def test_a_dead_member_is_replaced_and_forgotten(computer, control, boot):
    new = await boot(degraded=True)
    dead = control.state.load().layout.disks[0]
    end = await control.attach(NEW, passphrase=SECRET)
    assert end.outcome == "done", end.text
    assert [len(paths) for paths in members(computer).values()] == [2, 2]
    assert (boots_from(computer, new), len(computer.firmware_entries)) == (True, 2)
    traces = repr((members(computer), boot_files(computer), computer.firmware_entries))
    assert [p.role for p in dead.partitions if p.guid[:8] in traces] == []
    assert SWAP_UNIT in computer.running


async def test_a_third_disk_joins_after_the_second(computer, control, boot):
    await boot()
    await control.attach(NEW, passphrase=SECRET)
    computer.add_disk("/dev/vde")
    end = await control.attach("/dev/vde", str(uuid.UUID(int=3)), passphrase=SECRET)
    assert end.outcome == "done", end.text
    assert [len(paths) for paths in members(computer).values()] == [3, 3]


@pytest.mark.parametrize("attempt", [None, "not the right one"])
async def test_the_passphrase_must_be_the_pools(computer, control, boot, attempt):
    await boot()
    end = await control.attach(NEW, passphrase=attempt)
    assert (end.outcome, end.question.key, computer.count("wipefs")) == ("refused", "passphrase", 0)


async def reference(boot, scratch, degraded):
    if degraded not in _uninterrupted:
        computer = Computer(Path(tempfile.mkdtemp(dir=scratch)))
        await boot(degraded=degraded, on=computer)
        assert (await FakeControl(computer).attach(NEW, passphrase=SECRET)).outcome == "done"
        _uninterrupted[degraded] = storage_state(computer)
    return _uninterrupted[degraded]


@pytest.mark.parametrize(
    ("node", "moment", "cause", "degraded"),
    [
        *((node, "inside", cause, False) for node in INSIDE for cause in ("kill", "power cut")),
        *((node.name, "after", "power cut", False) for node in NODES if node.name != "detach"),
        *((node, "inside", "power cut", True) for node in ("swap", "pools", "resilver", "boot")),
    ],
)
async def test_a_crash_resumes_to_the_same_state(
    computer, control, boot, scratch, node, moment, cause, degraded
):
    await boot(degraded=degraded)
    control.crash_at(node, moment, INSIDE.get(node))
    assert (await control.attach(NEW, passphrase=SECRET)).outcome == "interrupted"
    if cause == "power cut":
        computer.boot_converted()
    end = await control.go_on(passphrase=SECRET)
    assert end.outcome == "done", end.text
    reached = storage_state(computer)
    expected = await reference(boot, scratch, degraded)
    assert reached | {"units": SWAP_UNIT in reached["units"]} == expected | {"units": True}
    assert computer.count("--zap-all") == 1


async def test_a_resilver_with_errors_leaves_the_disk_without_loaders(computer, control, boot):
    new = await boot()
    scan = "  scan: resilvered 1.2G in 00:00:09 with 3 errors on Mon Jan  5 2026\n"
    status = Result(0, f"  pool: rpool\n state: ONLINE\n{scan}")
    computer.on_command = lambda words: status if words == ("zpool", "status", "rpool") else None
    end = await control.attach(NEW, passphrase=SECRET)
    assert (end.outcome, "3 errors" in end.text) == ("failed", True)
    assert not boots_from(computer, new)


@pytest.mark.parametrize(
    ("node", "degraded"),
    [*((node, False) for node in INSIDE if node != "boot"), ("resilver", True)],
)
async def test_abort_leaves_a_system_that_needs_nothing_of_the_disk(
    computer, control, boot, node, degraded
):
    new = await boot(degraded=degraded)
    before, image = members(computer), computer.copy_of(f"boot/initrd.img-{KERNEL}")
    control.crash_at(node, "inside", INSIDE[node])
    await control.attach(NEW, passphrase=SECRET)
    await control.abort(print, wipe=True)
    assert (members(computer), new["children"]) == (before, [])
    volume = control.state.load().layout.disks[-1].luks_name
    assert volume not in computer.copy_of("etc/crypttab").read_text()
    assert volume not in image.read_text()
    computer.boot_converted()
    assert SWAP_UNIT in computer.running


async def test_after_an_abort_the_disk_can_be_attached_anew(computer, control, boot):
    new = await boot()
    await control.attach(NEW, passphrase=SECRET, until="pools")
    await control.abort(print, wipe=True)
    end = await control.attach(NEW, str(uuid.UUID(int=3)), passphrase=SECRET)
    assert end.outcome == "done", end.text
    assert ([len(paths) for paths in members(computer).values()], boots_from(computer, new)) == (
        [2, 2],
        True,
    )


async def test_a_full_member_is_neither_aborted_nor_synced(computer, control, boot):
    await boot()
    await control.attach(NEW, passphrase=SECRET, until="resilver")
    with pytest.raises(Refused, match="full member"):
        await control.abort(print, wipe=True)
    with pytest.raises(Refused, match="converted system"):
        await control.go_on(sync_again=True)
    assert (computer.count("detach"), computer.count("--zap-all")) == (0, 1)


async def test_it_goes_on_only_in_the_converted_system(computer, control, boot):
    await boot()
    await control.attach(NEW, passphrase=SECRET, until="prerequisites")
    computer.reboot()
    end = await control.go_on(passphrase=SECRET)
    assert (end.outcome, computer.count("wipefs")) == ("refused", 0)
