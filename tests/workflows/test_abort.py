"""Stopping a conversion, and giving it up."""

import asyncio
import shutil

import pytest

from tests.support.fakes.computer import SERVICES, write_files
from zinstall.engine.node import Waiting
from zinstall.model.errors import Refused
from zinstall.model.journal import Question
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.system.runner import Result


@pytest.mark.parametrize("until", ["quiesce", None])
async def test_abort_puts_the_machine_back(computer, control, until):
    await control.convert(until=until)
    for pool in computer.pools.values():
        pool.imported = True
    computer.publish()
    await control.abort(print)
    assert (computer.running, computer.firmware_entries) == (set(SERVICES), [])
    assert [pool.imported for pool in computer.pools.values()] == [False, False]
    with pytest.raises(Refused, match="aborted"):
        await control.go_on(sync_again=True)
    shutil.rmtree(control.state.folder)
    assert await control.status() is None


async def test_wiping_is_a_choice_of_its_own(computer, control):
    await control.convert()
    await control.abort(print)
    with pytest.raises(Refused, match="earlier conversion"):
        await control.convert()
    await control.abort(print, wipe=True)
    assert (computer.target["children"], computer.pools) == ([], {})


async def test_a_suspended_pool_ends_a_run_whose_command_hangs(computer, control, monkeypatch):
    monkeypatch.setattr("steps.common.watch.WATCH_SECONDS", 0.02)
    execute = computer._execute

    async def hang(command, *rest):
        if command.argv[0] == "rsync":
            write_files(computer.root, {"proc/spl/kstat/zfs/rpool/state": "SUSPENDED"})
            await asyncio.Future()
        return await execute(command, *rest)

    monkeypatch.setattr(computer, "_execute", hang)
    end = await control.convert()
    assert (end.outcome, control.states()["copy"], computer.count("zpool", "export")) == (
        "failed",
        "failed",
        0,
    )
    assert "unplugged" in end.text
    write_files(computer.root, {"proc/spl/kstat/zfs/rpool/state": "SUSPENDED"})
    with pytest.raises(Refused, match="reboot"):
        await control.go_on()
    monkeypatch.setattr(computer, "_execute", execute)
    computer.reboot()
    assert (await control.go_on()).outcome == "done"


async def test_a_stop_is_journalled_and_releases_the_target(computer, control):
    computer.on_command = lambda words: (
        control._machine.interrupt() if words[0] == "rsync" else None
    )
    assert (await control.convert()).outcome == "interrupted"
    assert control.states()["copy"] == "interrupted"
    assert not any(pool.imported for pool in computer.pools.values())


async def test_wiping_a_booted_system_takes_more(computer, control):
    await control.convert()
    computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    with pytest.raises(Refused, match="has been booted"):
        await control.abort(print, wipe=True)
    assert (len(computer.firmware_entries), computer.pools["rpool"].imported) == (1, False)
    await control.abort(print, wipe=True, even_if_booted=True)
    assert computer.pools == {}


async def test_units_that_go_down_with_a_service_come_back_too(computer, control):
    def systemd(words):
        if "--state=active" in words:
            return Result(0, "compose.service" if "cron.service" in computer.running else "")
        return None

    computer.on_command = systemd
    await control.convert(until="quiesce")
    await control.abort(print)
    assert "compose.service" in computer.running


async def test_an_ending_that_cannot_be_saved_still_frees_the_pools(computer, control, monkeypatch):
    async def ask(node, run):
        raise Waiting(Question(key="any", text="?" * 200_000))

    monkeypatch.setattr("zinstall.engine.formats.MAX_JSON_BYTES", 100_000)
    monkeypatch.setattr("steps.convert.copy.Copy.perform", ask)
    assert "The journal is not saved" in (await control.convert()).text[-300:]
    assert not any(pool.imported for pool in computer.pools.values())
