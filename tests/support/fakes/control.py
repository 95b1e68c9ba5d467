"""The real Control, with the worker as a task on a pretend computer instead of a systemd unit."""

import asyncio
import contextlib
import os

from pydantic import SecretStr

from steps.workflows import WORKFLOWS
from tests.support.fakes.computer import Crash
from tests.support.machines import ATTACH_ID, RUN_ID, answers_for
from zinstall.control.backups import BackupControl
from zinstall.control.runs import RunControl
from zinstall.engine.events import EventReader, EventWriter
from zinstall.engine.machine import StateMachine
from zinstall.model.event import Request
from zinstall.model.far import parse_address
from zinstall.model.switch import Switch
from zinstall.model.system_record import Known
from zinstall.planner.attach import plan_attach
from zinstall.planner.backup.plan import Wishes, plan_backup
from zinstall.planner.plan import make_plan
from zinstall.planner.storage.erasing import guarded
from zinstall.system import ssh
from zinstall.system.lock import try_lock
from zinstall.transfer.stalls import RESTART_SECONDS

_CHANGES = {"before": ("pending", "running"), "after": ("running", "done")}


class FakeControl(RunControl):
    def __init__(self, computer):
        super().__init__(computer.host)
        self.computer = computer
        self.on_update = None

    async def _start(self, request):
        self._reader = EventReader.from_now(self.state.events_path)
        events, control = EventWriter(self.state.events_path), self
        workflow = WORKFLOWS[self.state.load().workflow]

        class Watched(workflow.run_type):
            async def update(self, **changes):
                if control.computer.dead:
                    raise Crash
                if control.on_update:
                    control.on_update(self.state.load(), self.journal.but(**changes))
                await super().update(**changes)

        run = Watched(self.state, self.state.load(), request, events)
        self._machine = StateMachine(workflow.nodes_for(run.job), run)
        self.computer.ask_worker_to_stop = self._machine.interrupt
        self._worker = asyncio.create_task(self._work(try_lock(self.state.worker_lock), run))

    async def _work(self, lock, run):
        self.computer.log = run.events.emit
        try:
            with contextlib.suppress(Crash):
                await self._machine.execute()
        finally:
            # A dead process holds no locks, and leaves nothing to be unmounted later.
            for close in (run.scopes.aclose, run.target.close_efi):
                with contextlib.suppress(Crash):
                    await close()
            self.computer.log = lambda event: None
            self.computer.kill_worker()
            run.events.close()
            os.close(lock)

    async def stop(self):
        self._machine.interrupt()

    async def survey(self, plan, report):
        source = str(self.computer.source)
        origin = plan.job.origin.but(copied_mounts=(source,))
        job = plan.job.but(origin=origin, layout=plan.layout.but(datasets=()))
        return await super().survey(plan.but(job=job), report)

    async def ending(self):
        # A stalled rsync is restarted, so a run has not hung before that time is up.
        await asyncio.wait_for(self._worker, RESTART_SECONDS + 60)
        if self.computer.is_stopping:
            self._reader = None  # the log has moved, and no front end would be left
        return [event async for event in self.follow()][-1]

    async def convert(self, until=None, passphrase=None, **tables):
        plan = make_plan(await self.probe(), answers_for("/dev/vdb", **tables), RUN_ID)
        await self.begin(
            plan, RUN_ID, Request(until=until, passphrase=passphrase and SecretStr(passphrase))
        )
        return await self.ending()

    async def attach(self, disk, run_id=ATTACH_ID, leaving=None, **request):
        machine, system = await self.probe(), await self.existing_system()
        plan = plan_attach(machine, system, disk, run_id, leaving=leaving)
        await self.begin(plan, run_id, Request(**request))
        return await self.ending()

    def crash_at(self, node, moment, word=None):
        """Before or after a node, or inside it: as it starts a command that has `word`."""
        computer = self.computer

        def crash():
            computer.dead = True
            computer.on_command, self.on_update = lambda words: None, None
            raise Crash

        def on_update(before, after):
            change = before.node(node).state, after.node(node).state
            if change == _CHANGES.get(moment):
                crash()

        def on_command(words):
            if moment == "inside" and word in words and self.states().get(node) == "running":
                crash()

        computer.on_command, self.on_update = on_command, on_update

    async def go_on(self, **request):
        await self.resume(Request(**request))
        return await self.ending()

    async def switch(self, at=None, **request):
        return await self.go_on(sync_again=True, switch=Switch(at=at), **request)

    def states(self):
        return {node.name: node.state for node in self.state.load().nodes}


class FakeBackupControl(FakeControl, BackupControl):
    async def back_up(self, disk, run_id=ATTACH_ID, decisions=None, history=None, **request):
        system = await self.existing_system()
        plan = plan_backup(
            await self.probe(),
            system,
            self.replicas(),
            disk,
            run_id,
            wishes=Wishes(decisions=decisions or {}, history=history or {}),
        )
        await self.begin(guarded(plan, Known(), ()), run_id, Request(**request))
        return await self.ending()

    async def plan_over_ssh(self, address, run_id=ATTACH_ID, **wishes):
        await ssh.connect(self.host, far := parse_address(address))
        return await self.plan_far(await self.probe(), far, run_id, False, Wishes(**wishes))

    async def back_up_over_ssh(self, address, run_id=ATTACH_ID, **wishes):
        await self.begin(await self.plan_over_ssh(address, run_id, **wishes), run_id, Request())
        return await self.ending()
