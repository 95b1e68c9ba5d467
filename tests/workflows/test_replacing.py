"""`attach --replace`: a disk that still works leaves once the new one can stand in for it."""

import tempfile
from pathlib import Path

import pytest

from steps.attach.nodes import NODES
from tests.support.fakes.computer import Computer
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
from tests.workflows.test_attaching import converted, members
from zinstall.model.errors import Refused
from zinstall.system.runner import Result

OLD, NEW = "/dev/vdb", "/dev/vde"
COUNTS = {"single": 1, "mirror": 2, "raidz1": 3}
_uninterrupted = {}


@pytest.fixture
def start(computer, monkeypatch):
    monkeypatch.setattr("steps.common.members.POLL_SECONDS", 0)

    async def start(topology, encryption="luks", on=computer):
        if topology == "raidz1":
            others = ["/dev/vdc", "/dev/vdd"]
            made = await converted_once(
                STORAGE_PACKAGES,
                others,
                passphrase=SECRET,
                target={"disks": [OLD, *others], "topology": topology},
                pool={"encryption": encryption},
                swap={"kind": "partition", "size": "1G"},
            )
        else:
            made = await converted(encryption, topology == "mirror")
        on.become(made)
        on.boot_converted()
        return on.add_disk(NEW)

    return start


async def replace(control, **request):
    return await control.attach(NEW, leaving=OLD, passphrase=SECRET, **request)


@pytest.mark.parametrize(
    ("topology", "encryption"), [*((each, "luks") for each in COUNTS), ("single", "none")]
)
async def test_the_old_disk_leaves_last_and_without_a_trace(
    computer, control, start, topology, encryption
):
    new, moments = await start(topology, encryption), []
    old, before = control.state.load().layout.disks[0], members(computer)

    def on_command(words):
        assert all(len(pool.members) >= COUNTS[topology] for pool in computer.pools.values())
        if words[:2] == ("zpool", "detach"):
            is_resilvering = any(pool.looks_left for pool in computer.pools.values())
            moments.append((words[2], is_resilvering, boots_from(computer, new)))

    computer.on_command = on_command
    end = await replace(control)
    assert end.outcome == "done", end.text
    detached = ["bpool"] if topology == "raidz1" else ["bpool", "rpool"]
    assert sorted(moments) == [(pool, False, True) for pool in detached]
    assert [len(paths) for paths in members(computer).values()] == [COUNTS[topology]] * 2
    assert all(before[name][0] not in paths for name, paths in members(computer).items())
    traces = repr((members(computer), boot_files(computer), computer.firmware_entries))
    assert [p.role for p in old.partitions if p.guid[:8] in traces] == []
    assert {"zfs_member", "linux_raid_member"}.isdisjoint(
        part.get("fstype") for part in computer.target["children"]
    )
    layout = (await control.existing_system()).layout
    assert (layout.topology, len(layout.disks), old in layout.disks) == (
        topology,
        COUNTS[topology],
        False,
    )
    assert SWAP_UNIT in computer.running
    computer.unplug(computer.target)
    computer.boot_converted()
    assert SWAP_UNIT in computer.running


@pytest.mark.parametrize(
    ("failing", "result"),
    [
        (("status", "rpool"), Result(0, " state: ONLINE\n  scan: resilvered 1G with 3 errors\n")),
        (("--target=i386-pc", NEW), Result(1, err="I/O error")),
    ],
)
async def test_the_old_disk_stays_if_the_new_one_fails(computer, control, start, failing, result):
    await start("single")
    before = members(computer)
    computer.on_command = lambda words: result if words[1:] == failing else None
    assert (await replace(control)).outcome == "failed"
    assert {name: paths[:1] for name, paths in members(computer).items()} == before
    assert boots_from(computer, computer.target)


async def test_an_abort_leaves_the_old_disk_in_its_place(computer, control, start):
    await start("mirror")
    before = members(computer)
    await replace(control, until="pools")
    await control.abort(print, wipe=True)
    assert (members(computer), boots_from(computer, computer.target)) == (before, True)


async def test_a_stranger_or_a_missing_member_stops_it(computer, control, start):
    await start("mirror")
    with pytest.raises(Refused, match="/dev/vda is not in the pools"):
        await control.attach(NEW, leaving="/dev/vda")
    computer.unplug(computer.spares[0])
    computer.boot_converted()
    with pytest.raises(Refused, match="Replace that one first"):
        await replace(control)
    assert computer.count("--zap-all") == 0


async def reference(start, scratch, topology):
    if topology not in _uninterrupted:
        computer = Computer(Path(tempfile.mkdtemp(dir=scratch)))
        await start(topology, on=computer)
        assert (await replace(FakeControl(computer))).outcome == "done"
        _uninterrupted[topology] = storage_state(computer)
    return _uninterrupted[topology]


@pytest.mark.parametrize(
    ("topology", "node", "word"),
    [
        *(("single", node.name, None) for node in NODES),
        *(
            ("single", "detach", word)
            for word in ("detach", "wipefs", "mdadm", "close", "update-initramfs", "efibootmgr")
        ),
        *(("mirror", "detach", word) for word in ("wipefs", "--create")),
        *(("raidz1", node, None) for node in ("pools", "resilver", "boot")),
        ("raidz1", "detach", "wipefs"),
    ],
)
async def test_a_power_cut_resumes_to_the_same_state(
    computer, control, start, scratch, topology, node, word
):
    await start(topology)
    control.crash_at(node, "inside" if word else "after", word)
    assert (await replace(control)).outcome == "interrupted"
    computer.boot_converted()
    end = await control.go_on(passphrase=SECRET)
    assert end.outcome == "done", end.text
    reached, expected = storage_state(computer), await reference(start, scratch, topology)
    assert reached | {"units": SWAP_UNIT in reached["units"]} == expected | {"units": True}
    assert len((await control.existing_system()).layout.disks) == COUNTS[topology]
