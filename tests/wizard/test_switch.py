"""The wizard on a prepared run: switching now, at a time, or later."""

import asyncio
import time

import pytest

from tests.support.fakes.computer import SERVICES, write_files
from tests.support.machines import PACKAGES, debian, plan_for
from tests.support.piloting import PREPARED, TO_THE_REVIEW, StubBackend, run_status, wizard
from tests.wizard.test_recovery import StubProver
from tests.workflows.test_conversion import SECRET, THESIS, fail
from tests.workflows.test_switch import PREPARE, is_armed
from zinstall.model.event import Event, Request
from zinstall.model.switch import LastSwitch, Switch
from zinstall.planner.text.switch import scheduled_text
from zinstall.system.runner import Result

REBOOTING = Event(kind="rebooting", text="Rebooting [now].")


class Switching(StubBackend):
    """Its worker waits for the time until it is given the next events."""

    def __init__(self, machine, status=None):
        super().__init__(machine, status)
        self.later, self.switch, self.stops = asyncio.Queue(), None, 0

    async def resume(self, request):
        await super().resume(request)
        self.switch = request.switch
        self.last_run = self.last_run.but(running=request.switch is not None)

    async def follow(self):
        if self.switch is None:
            yield await anext(super().follow())
        elif self.switch.at is None:
            yield REBOOTING
        else:
            yield Event(kind="scheduled", text=scheduled_text(self.switch.at))
            while (event := await self.later.get()).kind != "end":
                yield event
            yield event

    async def stop(self):
        self.stops += 1
        self.last_run = self.last_run.but(running=False)
        self.later.put_nowait(Event(kind="end", outcome="interrupted", text="Stopped."))


def prepared(machine=None, stage=None, state="done", is_switched=False, **answers):
    machine = machine or debian()
    job = plan_for(machine, run={"quiesce": "switch"}, **answers).job
    last = stage and LastSwitch(stage=stage, cause="[/srv] stayed writable.")
    status = run_status(job, state, is_switched=is_switched, pool_guids={"rpool": "1"})
    return Switching(machine, status.but(last_switch=last))


async def test_from_the_first_page_to_the_reboot(computer, control):
    computer.on_shutdown = lambda: write_files(computer.old_files, {THESIS: "the last word"})
    async with wizard(control) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.confirms("erase vdb")
        await user.accepts("> Switch now")
        await user.types("yes")
        await asyncio.wait([user.app.task], timeout=60)
    assert user.app.return_value.startswith("Rebooting.")
    assert ((await control.ending()).outcome, is_armed(computer)) == ("done", True)
    assert computer.copy_of(THESIS).read_text() == "the last word"


async def test_the_real_worker_waits_is_found_and_stops(computer, control):
    await control.convert(**PREPARE)
    await control.resume(Request(sync_again=True, switch=Switch(at=time.time() + 3600)))
    async with wizard(control) as user:
        await user.picks("Quit, and leave it scheduled")
    assert (await control.status()).running
    async with wizard(control) as user:
        await user.picks("Call it off")
        await user.sees("The switch is called off", "> Switch now")
        await user.press("escape")
        await user.sees("booted by", "> Switch now")
    assert (computer.count("reboot"), computer.running) == (0, set(SERVICES))


async def test_a_switch_that_failed_in_the_shutdown_is_explained(computer, control):
    await control.convert(**PREPARE)

    def on_shutdown():
        write_files(computer.old_files, {THESIS: "the last word"})
        fail(computer, "rsync", Result(12, err="no luck"), times=100)

    computer.on_shutdown = on_shutdown
    await control.switch()
    computer.reboot()
    async with wizard(control) as user:
        await user.sees("The switch to ZFS was cancelled", "> Switch now")
        await user.press("pagedown")
        await user.sees("no luck")


async def test_switching_now_takes_a_yes_and_leaves_the_worker_alone():
    backend = prepared()
    async with wizard(backend, first_boot=StubProver()) as user:
        await user.sees("is prepared", "> Switch now", "Rehearse", "Catch up")
        await user.types_ahead("\r\r\r")
        await user.sees("reboots this machine", "Type yes, or press Esc")
        assert backend.requests == []
        await user.types("yes")
    assert backend.requests == [Request(sync_again=True, switch=Switch())]
    assert user.app.return_value.startswith("Rebooting [now].")
    assert (user.app.return_code, backend.stops) == (0, 0)


async def test_catching_up_ends_with_the_same_offer_and_no_trial():
    backend = prepared()
    async with wizard(backend, first_boot=StubProver()) as user:
        await user.picks("Catch up")
        await user.sees(PREPARED, "Switch at a time", "Rehearse", "Later")
        assert "Try the new system" not in user.screen
    assert backend.requests == [Request(sync_again=True)]


async def test_a_scheduled_switch_is_left_found_again_and_called_off():
    backend = prepared()
    async with wizard(backend) as user:
        await user.picks("Switch at a time")
        for line, problem in (("[/soon]", '"[/soon]" is not a time'), ("2001-01-01 03:00", "past")):
            await user.types(line)
            await user.sees(problem)
        await user.types(time.strftime("%H:%M", time.localtime(time.time() + 3600)))
        await user.sees("zinstall catches up at")
        await user.types("yes")
        await user.picks("Quit, and leave it scheduled")
    assert backend.switch.at == pytest.approx(time.time() + 3600, abs=120)
    assert (user.app.return_value, backend.stops) == (scheduled_text(backend.switch.at), 0)
    async with wizard(backend) as user:
        await user.picks("Call it off")
        await user.sees("The switch is called off", "> Switch now")
    assert (len(backend.requests), backend.stops) == (1, 1)


async def test_when_the_time_comes_the_run_is_shown():
    backend = prepared()
    await backend.resume(Request(sync_again=True, switch=Switch(at=time.time() + 60)))
    async with wizard(backend) as user:
        await user.sees("The switch is scheduled")
        backend.later.put_nowait(Event(kind="node", node="partition", state="running", text="Go"))
        await user.sees("Switching", "[>>] Partition")
        await user.press("ctrl+c")
        await user.sees("Unless it is stopped, it reboots this machine")
        backend.later.put_nowait(REBOOTING)
        await user.settle()
    assert user.app.return_value.startswith(REBOOTING.text)


@pytest.mark.parametrize(
    ("added", "where"), [({}, "own console"), ({"dropbear-initramfs": "1"}, "cryptroot-unlock")]
)
async def test_with_encryption_it_says_where_the_passphrase_is_asked_for(added, where):
    backend = prepared(pool={"encryption": "native"})
    async with wizard(backend) as user:
        await user.sees("> Switch now")
        backend.machine = debian(packages=PACKAGES | added)
        await user.press("enter")
        await user.sees(where, "within 10 minutes")
        await user.types("yes")
        await user.sees("The pool is encrypted")
        await user.types(SECRET)
    (request,) = backend.requests
    assert (request.switch, request.passphrase.get_secret_value()) == (Switch(), SECRET)


@pytest.mark.parametrize(
    ("stage", "journal", "told"),
    [
        ("cancelled", {}, "was cancelled"),
        ("begun", {"state": "interrupted"}, "did not finish"),
        ("armed", {"is_switched": True}, "was to start, and did not"),
    ],
)
async def test_a_failed_switch_is_explained_and_can_be_repeated(stage, journal, told):
    backend = prepared(stage=stage, **journal)
    async with wizard(backend) as user:
        await user.accepts("> Switch now")
        await user.press("escape")
        await user.sees(told, "[/srv] stayed writable.", "Switch at a time")
        await user.press("enter")
        await user.types("yes")
    assert backend.requests == [Request(sync_again=True, switch=Switch())]


@pytest.mark.parametrize("state", ["done", "interrupted"])
async def test_the_old_system_offers_nothing_that_would_touch_the_new_one(state):
    async with wizard(prepared(stage="committed", state=state, is_switched=True)) as user:
        await user.sees("THIS IS THE OLD SYSTEM", "> Quit")
        for way in ("Resume", "Sync", "Catch up", "Switch now", "Abort", "Convert"):
            assert way not in user.screen


async def test_a_switch_that_stops_says_that_it_does_not_follow_by_itself(computer, control):
    await control.convert(**PREPARE)
    write_files(computer.old_files, {THESIS: "more"})
    fail(computer, "rsync", Result(12, err="no luck"), times=100)
    async with wizard(control) as user:
        await user.accepts("> Switch now")
        await user.types("yes")
        await user.sees("No switch follows by itself")
