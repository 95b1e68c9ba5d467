"""The real Control, with the worker as a task on a pretend computer instead of a systemd unit."""

import asyncio
import contextlib
import os

from pydantic import SecretStr

from steps.convert import NODES
from steps.convert.run import Conversion
from tests.fakes.computer import Crash
from tests.machines import RUN_ID, answers_for
from zinstall.cli.control import Control
from zinstall.engine.events import EventReader, EventWriter
from zinstall.engine.machine import StateMachine
from zinstall.model.event import Request
from zinstall.planner.plan import make_plan
from zinstall.system.lock import try_lock


class FakeControl(Control):
    def __init__(self, computer):
        super().__init__(computer.host)
        self.computer = computer
        self.on_update = lambda before, after: None

    async def _start(self, request):
        self._reader = EventReader.from_now(self.state.events_path)
        events, control = EventWriter(self.state.events_path), self

        class Watched(Conversion):
            async def update(self, **changes):
                if control.computer.dead:
                    raise Crash
                control.on_update(self.state.load(), self.journal.but(**changes))
                await super().update(**changes)

        run = Watched(self.state, self.state.load(), request, events)
        self._machine = StateMachine(NODES, run)
        self._worker = asyncio.create_task(self._work(try_lock(self.state.worker_lock), run))

    async def _work(self, lock, run):
        self.computer.log = run.events.emit
        try:
            with contextlib.suppress(Crash):
                await self._machine.execute()
        finally:
            with contextlib.suppress(Crash):
                await run.scopes.aclose()  # a dead process holds no locks
            self.computer.log = lambda event: None
            self.computer.kill_worker()
            run.events.close()
            os.close(lock)

    async def stop(self):
        self._machine.interrupt()

    async def survey(self, plan, report):
        source = str(self.computer.source)
        layout = plan.layout.but(copied_mounts=(source,), datasets=())
        return await super().survey(plan.but(layout=layout), report)

    async def ending(self):
        await asyncio.wait_for(self._worker, 60)
        return [event async for event in self.follow()][-1]

    async def convert(self, until=None, passphrase=None, **tables):
        plan = make_plan(await self.probe(), answers_for("/dev/vdb", **tables), RUN_ID)
        await self.begin(
            plan, RUN_ID, Request(until=until, passphrase=passphrase and SecretStr(passphrase))
        )
        return await self.ending()

    async def go_on(self, **request):
        await self.resume(Request(**request))
        return await self.ending()

    def states(self):
        return {node.name: node.state for node in self.state.load().nodes}
