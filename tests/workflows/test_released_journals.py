"""Runs that the first release began are finished by this one, wherever they stopped.

The fixtures are the journals that it wrote on the pretend computer, one for each node.
"""

import contextlib
import itertools
import json
import os
from functools import partial

import pytest

from steps.common.run import DiskNode
from steps.workflows import WORKFLOWS
from tests.support import FIXTURES
from tests.support.fakes.bystander import Bystander
from tests.support.fakes.computer import Crash
from tests.support.fakes.states import SECRET, boots_from
from tests.workflows.test_attaching import NEW, boot
from tests.workflows.test_backup import DISK, assert_replicated, converted
from tests.workflows.test_recovery import MOUNTED, WRITING, ignore, recovery_control_on
from zinstall.model.journal import FIRST_STEPS

__all__ = ["boot"]


def released(name):
    return (FIXTURES / f"format-1/at-every-node/{name}.jsonl").read_text().splitlines()


class Novel(DiskNode):
    name, title, needs = "novel", "Something new", ("partition",)

    async def perform(self, run):
        run.note("The new node has run.")


@pytest.fixture(params=["as released", "with a node added"])
def finish(request, monkeypatch):
    """Stops the run in each node, and resumes it from the released journal of that moment."""

    async def finish(control, name, begin, **secrets):
        added = [Novel()] * (request.param == "with a node added")
        nodes = WORKFLOWS[name].nodes
        place = [node.name for node in nodes].index("pools")
        monkeypatch.setattr(f"steps.{name}.nodes.NODES", (*nodes[:place], *added, *nodes[place:]))
        for node, journal in zip(FIRST_STEPS[name], released(name), strict=True):
            control.crash_at(node, "after")
            assert (await begin()).outcome == "interrupted"
            control.state.journal_path.write_text(journal)
            assert (await control.status()).journal.current.name == node
            begin = partial(control.go_on, **secrets)
        end = await begin()
        assert end.outcome == "done", end.text
        nodes = WORKFLOWS[name].nodes_for(control.state.load().job)
        assert control.states() == {node.name: "done" for node in nodes}
        assert ("The new node has run." in control.state.events_path.read_text()) == bool(added)

    return finish


async def test_a_conversion(computer, control, finish):
    await finish(control, "convert", control.convert)
    assert computer.copy_of("home/owner/thesis.txt").read_text() == "the only copy\n"
    assert (boots_from(computer, computer.target), computer.count("--zap-all")) == (True, 1)


async def test_an_attachment(computer, control, boot, finish):
    new = await boot()
    attach = partial(control.attach, NEW, passphrase=SECRET)
    await finish(control, "attach", attach, passphrase=SECRET)
    assert [len(pool.members) for pool in computer.pools.values()] == [2, 2]
    assert (boots_from(computer, new), computer.count("--zap-all")) == (True, 1)


async def test_a_backup(computer, finish):
    zfs, backups = await converted(computer)
    computer.guids = itertools.count(1002)  # as they went on when the journals were recorded
    await finish(backups, "backup", partial(backups.back_up, DISK))
    assert_replicated(computer, zfs)
    assert computer.count("--zap-all") == 1


def moment_of(journal):
    document = json.loads(journal)
    return document["action"], next(n["name"] for n in document["nodes"] if n["state"] == "running")


@pytest.mark.parametrize("journal", released("recovery"), ids=lambda j: " ".join(moment_of(j)))
async def test_a_recovery(scratch, monkeypatch, journal):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    machine = Bystander(scratch)
    stopped = recovery_control_on(machine)

    def crash_there(event):
        if event.state == "running" and (stopped.journal().action, event.node) == moment_of(
            journal
        ):
            machine.dead = True

    with contextlib.suppress(Crash):
        await stopped.mount(WRITING, crash_there)
        await stopped.release(crash_there)
    assert machine.dead
    machine.dead = False
    stopped.state.journal_path.write_text(journal)

    assert (await recovery_control_on(machine).mount(WRITING, ignore)).outcome == "done"
    assert machine.mounts == MOUNTED
    assert (await recovery_control_on(machine).release(ignore)).outcome == "done"
    assert (machine.mounts, machine.imported) == ({}, {})


async def test_a_run_with_a_node_of_a_later_release_is_left_to_that(computer, control):
    await control.convert(until="pools")
    journal = control.state.load()
    control.state.save(journal.but(nodes=(*journal.nodes, journal.nodes[-1].but(name="novel"))))
    end = await control.go_on()
    assert (end.outcome, "the step novel, so a newer zinstall" in end.text) == ("refused", True)
    assert computer.count("rsync") == 0
