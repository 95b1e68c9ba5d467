"""Driving the wizard by keys at 80x24, and a stub for it to talk to."""

import asyncio
import contextlib
import re
from unittest import mock

from textual._compositor import Compositor
from textual._xterm_parser import XTermParser

from screens.app import WizardApp
from steps.common.system_record import described_by
from steps.workflows import stages_of
from tests.support.machines import RUN_ID
from zinstall.model.event import Event
from zinstall.model.journal import Journal, NodeRecord, RunStatus
from zinstall.model.survey import Survey
from zinstall.model.system_record import Known

_DRAW = Compositor.render_update
TO_THE_REVIEW = ("Convert this system", "disk to erase", "Continue with these answers")
PREPARED = "Switch now, at a time, or later"


class User:
    def __init__(self, app, pilot):
        self.app, self._pilot = app, pilot

    async def press(self, *keys):
        for key in keys:
            await self._pilot.press(key)
            await self._keys_are_handled()

    async def settle(self):
        await self._pilot.pause()
        await self._keys_are_handled()

    async def _keys_are_handled(self):
        handled = asyncio.ensure_future(self.app.keyboard.typed.join())
        await asyncio.wait((handled, self.app.task), return_when="FIRST_COMPLETED")
        handled.cancel()
        await self._pilot.pause(0)

    async def types_ahead(self, burst):
        """As a terminal sends it, all at once."""
        for event in XTermParser().feed(burst):
            self.app.post_message(event)
        await self.settle()

    @property
    def answers(self):
        return self.app.session.answers

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def picture(self):
        with mock.patch.object(Compositor, "render_update", _DRAW):
            return self.app.export_screenshot(title="zinstall", simplify=True)

    async def sees(self, *phrases):
        for _ in range(300):
            if all(phrase in " ".join(self.screen.split()) for phrase in phrases):
                return
            await asyncio.sleep(0.05)
        raise AssertionError(f"No {phrases} on:\n{self.screen}")

    async def types(self, line):
        self.app.focused.value = line
        await self.press("enter")

    async def accepts(self, *pages):
        for page in pages:
            await self.sees(page)
            await self.press("enter")

    async def accepts_until(self, page):
        """Takes the defaults up to the page with this heading."""
        for _ in range(20):
            title = self.screen.partition("\n")[0]
            if page in title:
                return
            await self.press(*["home"] * ("Summary" in title), "enter")
        raise AssertionError(f"{page} is not reached from:\n{self.screen}")

    async def opens(self, topic):
        """From the summary, after taking the defaults up to that."""
        await self.accepts_until("Summary")
        await self.picks(topic)

    async def confirms(self, phrase):
        await self.sees("To begin, type")
        await self.types(phrase)

    async def scrolls_to(self, phrase):
        for _ in range(80):
            if phrase in " ".join(self.screen.split()):
                return
            await self.press("down")
        raise AssertionError(f"No {phrase} above:\n{self.screen}")

    async def picks(self, row):
        await self.sees(row)
        for _ in range(20):
            if f"> {row}" in re.sub(r"> \[.\] ", "> ", self.screen):
                return await self.press("enter")
            await self.press("down")
        raise AssertionError(f"{row} cannot be chosen on:\n{self.screen}")


def run_status(job, state="done", **changes):
    """A run of one node, which has touched the disks."""
    journal = Journal(
        workflow=job.workflow,
        run_id=RUN_ID,
        started=0,
        nodes=(NodeRecord(name="partition", title="Partition", state=state, attempts=1),),
        job=job,
        **changes,
    )
    return RunStatus(journal=journal, running=False, services_stopped=False)


def known_from(last, awaits_commit=False):
    system = described_by(last.journal) if last else None
    leftovers = system.leftovers if system else ()
    return Known(system=system, leftovers=leftovers, awaits_commit=awaits_commit)


def system_of(plan):
    return described_by(run_status(plan.job).journal)


class StubBackend:
    """For hardware that the pretend computer lacks. Runs end as `endings` say, or else well."""

    def __init__(self, machine, status=None):
        self.machine, self.last_run = machine, status
        self.awaits_commit = False
        self.plan, self.requests, self.endings = None, [], []

    async def probe(self, source=None):
        return self.machine

    async def survey(self, plan, report):
        return Survey(entries=7, sizes={"/": 1024}, findings=())

    def stages(self, plan):
        return stages_of(plan)

    async def status(self):
        return self.last_run

    def known_beside(self, last):
        return known_from(last, self.awaits_commit)

    @property
    def record(self):
        return described_by(self.last_run.journal)

    async def begin(self, plan, run_id, request):
        self.plan, self.last_run = plan, run_status(plan.job, "interrupted")
        await self.resume(request)

    async def resume(self, request):
        self.requests.append(request)

    async def follow(self):
        ending = self.endings.pop(0) if self.endings else Event(kind="end", outcome="done")
        if ending.outcome == "done":
            self.last_run = run_status(self.last_run.journal.job)
        yield ending


def _draw_nothing(compositor, **_):
    compositor._dirty_regions.clear()


@contextlib.asynccontextmanager
async def wizard(control, **options):
    app = WizardApp(control, **options)
    # Nobody watches, so a screen is drawn only when a test looks at it.
    with mock.patch.object(Compositor, "render_update", _draw_nothing):
        async with app.run_test(size=(80, 24)) as pilot:
            yield User(app, pilot)
