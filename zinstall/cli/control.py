"""Everything that a front end can do to the machine. The wizard and the commands share it."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial

from steps.convert import NODES, abort, journal_copies
from steps.convert.run import require_live_pools
from steps.convert.services import start_services
from zinstall.cli.documents import save_answers
from zinstall.engine import launch
from zinstall.engine.events import EventReader, EventWriter
from zinstall.engine.machine import new_records
from zinstall.engine.state import DamagedJournal, State
from zinstall.model.answers import Answers
from zinstall.model.errors import Failure, Refused
from zinstall.model.event import Event, Progress, Request
from zinstall.model.finding import blockers
from zinstall.model.journal import Journal, Private, RunStatus
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan
from zinstall.model.transfer import Survey
from zinstall.planner.volumes import volumes_in_place
from zinstall.probe.machine import probe_machine
from zinstall.system import block, systemd
from zinstall.system.host import Host
from zinstall.system.threads import in_thread
from zinstall.transfer.survey import survey

STOP_SECONDS = 120


def require_root() -> None:
    if os.geteuid() != 0:
        raise Refused("This needs root. Run it with sudo.")


class Control:
    def __init__(self, host: Host | None = None) -> None:
        self.host = host or Host()
        self.state = State(self.host)
        self._reader: EventReader | None = None

    async def probe(self) -> Machine:
        return await probe_machine(self.host)

    async def survey(self, plan: Plan, report: Callable[[Progress], None]) -> Survey:
        assert plan.layout
        volumes = volumes_in_place(plan.layout, plan.selection)
        return await in_thread(partial(survey, volumes, plan.layout.block_size, report))

    def save_answers(self, answers: Answers, path: str) -> None:
        save_answers(answers, path)

    async def _journal(self) -> Journal | None:
        """From the state folder, or failing that from an attached target."""
        damage = None
        try:
            if journal := self.state.load():
                return journal
        except DamagedJournal as error:
            damage = error
        searchable = os.geteuid() == 0 and journal_copies.candidates(
            await block.list_disks(self.host)
        )
        if searchable and (
            journal := await journal_copies.find_on_disks(
                self.host, await probe_machine(self.host, with_smart=False)
            )
        ):
            return journal
        if damage:
            raise DamagedJournal(
                f"{damage} No attached disk has a copy. Attach the target, or run `zinstall abort`."
            )
        return None

    async def status(self) -> RunStatus | None:
        running = os.geteuid() == 0 and self.state.worker_running
        journal = await self._journal()
        if journal is None:
            return None
        if not running and (current := journal.current) and current.state == "running":
            cause = "The worker was killed, or the power was cut."
            journal = journal.with_node(current.but(state="interrupted", message=cause))
        return RunStatus(
            journal=journal,
            running=running,
            services_stopped=journal.services_stopped(self.host.boot_id),
        )

    async def existing(self) -> RunStatus:
        require_root()
        if status := await self.status():
            return status
        raise Refused(
            f"There is no run of this system: no journal in {self.state.folder}, and none on an "
            "attached disk."
        )

    async def refuse_second_run(self) -> None:
        status = await self.status()
        if status and status.running:
            raise Refused(launch.BUSY)
        if status and status.resumable and status.journal.touched_disks:
            raise Refused(
                "An earlier run is unfinished. `zinstall resume` finishes it, and `zinstall "
                "abort` ends it."
            )

    async def begin(self, plan: Plan, run_id: str, request: Request) -> None:
        require_root()
        if plan.layout is None or blockers(plan.findings):
            raise Refused("\n".join(map(str, blockers(plan.findings))))
        journal = Journal(
            run_id=run_id,
            started=time.time(),
            nodes=new_records(NODES),
            layout=plan.layout,
            has_exclusions=bool(plan.selection.exclude),
            private=Private(selection=plan.selection),
        )
        with launch.sole_control(self.state):
            await self.refuse_second_run()
            if (last := await self.status()) and last.services_stopped:
                # Otherwise nothing would remember to start them again.
                journal = journal.but(
                    stopped_units=last.journal.stopped_units,
                    quiet_boot_id=last.journal.quiet_boot_id,
                )
            self.state.begin(journal)
            await self._start(request)

    async def resume(self, request: Request) -> None:
        require_root()
        with launch.sole_control(self.state):
            status = await self.existing()
            if status.journal.aborted:
                raise Refused("The last run was aborted. Start a new one.")
            if status.journal.finished and not request.sync_again:
                raise Refused("The run is finished. `zinstall sync` brings its copy up to date.")
            require_live_pools(self.host, status.journal)
            self.state.save(status.journal)
            await self._start(request)

    async def _start(self, request: Request) -> None:
        request = request.but(caller_unit=systemd.unit_of(self.host, "self"))
        self._reader = await launch.start_worker(self.state, request)

    def follow(self) -> AsyncIterator[Event]:
        """The events of the worker that was just started, or else of the latest one."""
        reader, self._reader = (
            self._reader or EventReader.from_last_start(self.state.events_path),
            None,
        )
        return reader.follow(lambda: self.state.worker_running)

    async def stop(self) -> None:
        await launch.stop_worker(self.state)

    async def start_services(self) -> str:
        require_root()
        with launch.sole_control(self.state), self._logged():
            journal, complaint = await start_services(self.host, (await self.existing()).journal)
            self.state.save(journal)
        return complaint

    async def abort(
        self, say: Callable[[str], None], wipe: bool = False, even_if_booted: bool = False
    ) -> None:
        require_root()
        with launch.sole_control(self.state, worker_may_run=True):
            await self._stop_and_wait()
            try:
                journal = (await self.existing()).journal
            except DamagedJournal:
                if wipe or not self.state.set_aside():
                    raise
                say("The damaged journal is set aside. Reboot to get any stopped services back.")
                return
            with self._logged():
                if wipe and not even_if_booted:
                    await abort.refuse_wiping_booted(self.host, journal)
                await abort.abort(self.state, journal, say)
                if wipe:
                    await abort.wipe(self.state, journal, say)

    async def _stop_and_wait(self) -> None:
        if self.state.worker_running:
            await self.stop()
        deadline = time.monotonic() + STOP_SECONDS
        while self.state.worker_running:
            if time.monotonic() > deadline:
                raise Failure("The worker does not stop. Reboot, then run `zinstall abort`.")
            await asyncio.sleep(0.2)

    @contextlib.contextmanager
    def _logged(self) -> Iterator[None]:
        """Commands that change the machine belong in the log, whoever runs them."""
        self.state.create()
        unlogged = self.host.runner.log
        with contextlib.closing(EventWriter(self.state.events_path)) as events:
            self.host.runner.log = events.emit
            try:
                yield
            finally:
                self.host.runner.log = unlogged
