"""The real nodes, crashed before, inside and after each, always end in the same state."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from steps.workflows import WORKFLOWS
from tests.support.fakes.computer import Computer
from tests.support.fakes.control import FakeControl
from tests.support.machines import debian, plan_for

# A command in the middle of each node's work.
INSIDE = {
    "prerequisites": "modprobe",
    "partition": "mkfs.vfat",
    "pools": "compatibility=grub2",
    "datasets": "rpool/home",
    "copy": "rsync",
    "quiesce": "stop",
    "final-copy": "rsync",
    "verify": "bpool@copied",
    "boot": "update-grub",
    "audit": "grub-fstest",
    "snapshot": "bpool@install",
    "export": "export",
}
NAMES = [node.name for node in WORKFLOWS["convert"].nodes_for(plan_for(debian()).job)]
_uninterrupted = {}


def end_state(computer, control):
    def contents(folder):
        files = (
            path
            for path in folder.rglob("*")
            if path.is_file() and "zinstall/" not in str(path.relative_to(folder))
        )
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}

    journal = control.state.load()
    return {
        "nodes": control.states(),
        "files": contents(computer.pool_files),
        "efi": contents(computer.efi_files),
        "boot code": computer.host.path("/dev/vdb").read_bytes(),
        "partitions": computer.target["children"],
        "pools": {name: vars(pool) | {"unlocked": None} for name, pool in computer.pools.items()},
        "journalled": (journal.pool_guids, journal.stopped_units, journal.firmware_entry),
        "firmware": computer.firmware_entries,
        "services": computer.running,
    }


async def reference(scratch):
    if not _uninterrupted:
        computer = Computer(Path(tempfile.mkdtemp(dir=scratch)))
        control = FakeControl(computer)
        assert (await control.convert()).outcome == "done"
        _uninterrupted.update(end_state(computer, control))
    return _uninterrupted


# Most runs crash in every node. A lone crash shows that no later one was needed to mend it.
CRASHES = [
    *(
        pytest.param(NAMES, moment, cause, id=f"{cause} {moment} every node")
        for moment in ("before", "inside", "after")
        for cause in ("kill", "power cut")
    ),
    *(pytest.param([node], "inside", "kill", id=f"kill inside {node}") for node in NAMES),
]


@pytest.mark.parametrize(("nodes", "moment", "cause"), CRASHES)
async def test_a_crashed_run_resumes_to_the_same_state(
    computer, control, scratch, fresh_files, nodes, moment, cause
):
    start = control.convert
    for node in nodes:
        control.crash_at(node, moment, INSIDE[node])
        assert (await start()).outcome == "interrupted"
        assert control.states()[node] == ("pending" if moment == "before" else "running")
        if cause == "power cut":
            computer.reboot()
        start = control.go_on

    end = await control.go_on()

    assert end.outcome == "done", end.text
    assert end_state(computer, control) == await reference(scratch)
    assert computer.count("zpool", "create") == 2
    assert computer.count("sgdisk", "--zap-all") == 1


@pytest.mark.parametrize("until", ["partition", "pools", "copy", "final-copy", "boot"])
async def test_the_targets_copy_of_the_journal_is_enough(computer, control, scratch, until):
    assert (await control.convert(until=until)).outcome == "paused"
    shutil.rmtree(control.state.folder)

    assert (await control.status()).journal.node(until).state == "done"
    assert (await control.go_on()).outcome == "done"
    assert end_state(computer, control) == await reference(scratch)


async def test_the_uninterrupted_run_is_a_conversion(control, scratch):
    state = await reference(scratch)
    assert set(state["nodes"].values()) == {"done"}
    assert state["files"]["home/owner/thesis.txt"] == b"the only copy\n"
    assert os.fsdecode(state["files"]["etc/fstab"]).startswith(
        "# mine\n# replaced by zinstall: UUID=old-root"
    )
    assert [(pool["imported"], pool["snapshots"]) for pool in state["pools"].values()] == [
        (False, {"copied", "install"})
    ] * 2
    assert (len(state["firmware"]), state["services"]) == (1, {"ssh.service"})
