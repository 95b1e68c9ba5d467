"""The wizard when keys repeat, the user loses patience, or the machine fails."""

import asyncio
import errno

import pytest
from textual.events import Key

from screens import home
from tests.support.machines import debian, plan_for
from tests.support.piloting import TO_THE_REVIEW, StubBackend, run_status, wizard
from zinstall.model.errors import Refused
from zinstall.model.event import Event
from zinstall.model.progress import Progress

FAILED = Event(kind="end", outcome="failed", text="It broke.")


class Slow(StubBackend):
    """Records what it is asked to do, and does it once `gate` is set, unless there is `trouble`."""

    def __init__(self, unfinished=True, services_stopped=False):
        status = run_status(plan_for(debian()).job, "failed")
        status = status.but(services_stopped=services_stopped)
        super().__init__(debian(), status if unfinished else None)
        self.gate, self.calls, self.trouble = asyncio.Event(), [], None

    async def _do(self, call):
        await self.gate.wait()
        if self.trouble:
            raise self.trouble
        self.calls.append(call)

    async def resume(self, request):
        await self._do("start")

    async def follow(self):
        yield self.endings.pop(0) if self.endings else await asyncio.Future()

    async def stop(self):
        self.calls.append("stop")

    async def start_services(self):
        await self._do("services")

    async def abort(self, say, wipe=False, even_if_booted=False):
        await self._do("wipe" if wipe else "abort")


async def types_with_a_repeated_enter(user, line):
    user.app.focused.value = line
    for _ in range(3):
        user.app.post_message(Key("enter", "\r"))
    await user.settle()


async def test_a_repeated_enter_begins_once():
    backend = Slow(unfinished=False)
    backend.gate.set()
    async with wizard(backend) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.sees("7 entries to copy", "Expected downtime: one reboot")
        await types_with_a_repeated_enter(user, "erase sdb")
        await user.sees("Converting")
    assert backend.calls == ["start"]


async def test_a_wipe_is_done_once_and_is_not_cut_short_by_accident():
    backend = Slow()
    async with wizard(backend) as user:
        await user.picks("Abort the conversion")
        await user.picks("Abort, and wipe")
        await types_with_a_repeated_enter(user, "wipe")
        await user.press("escape", "escape", "ctrl+c", "enter")
        await user.sees("best left to finish")
        backend.gate.set()
        await user.sees("The run is ended")
    assert backend.calls == ["wipe"]


async def test_an_abort_that_hangs_can_be_left():
    async with wizard(Slow()) as user:
        await user.picks("Abort the conversion")
        await user.picks("Abort, and leave")
        await user.press("escape", "y")
        await user.sees("is unfinished")


async def test_a_stop_waits_for_the_start():
    backend = Slow()
    async with wizard(backend) as user:
        await user.picks("Resume")
        await user.press("ctrl+c")
        await user.picks("Stop it for now")
        backend.gate.set()
        await user.sees("Converting")
    assert backend.calls == ["start", "stop"]


@pytest.mark.parametrize("trouble", [Refused("No room."), OSError(errno.ENOSPC, "No room")])
@pytest.mark.parametrize("ways", [["Resume"], ["Abort the conversion", "Abort, and leave"]])
async def test_what_goes_wrong_is_shown(trouble, ways):
    backend = Slow()
    backend.trouble = trouble
    backend.gate.set()
    async with wizard(backend) as user:
        for way in ways:
            await user.picks(way)
        await user.sees("No room.", "> Back to the start")


async def test_the_ways_on_after_a_failure():
    backend = Slow(services_stopped=True)
    backend.endings = [FAILED]
    backend.gate.set()
    async with wizard(backend) as user:
        await user.picks("Resume")
        backend.shell = backend.stop
        await user.picks("Open a shell")
        await user.sees("cannot be handed over")
        backend.trouble = Refused("systemd does not answer.")
        await user.picks("Start the services again")
        await user.sees("systemd does not answer.", "Services are still stopped")
        backend.trouble = None
        await user.picks("Try again from here")
        await user.sees("Converting")
    assert backend.calls == ["start", "start"]


async def test_a_hung_disk_shows_as_such_and_quit_still_works(monkeypatch):
    monkeypatch.setattr(home, "_SLOW_SECONDS", 0.05)
    backend = Slow(unfinished=False)
    backend.probe = backend.resume
    async with wizard(backend) as user:
        await user.sees("A disk is slow to answer")
        await user.picks("Quit")
        assert user.app.return_code == 0


async def test_a_slow_scan_shows_how_far_it_is():
    async def survey(plan, report):
        report(Progress(activity="Scanning", files=1234))
        await asyncio.Future()

    backend = Slow(unfinished=False)
    backend.survey = survey
    async with wizard(backend) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.sees("1,234 entries so far")
