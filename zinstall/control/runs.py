"""Everything that a front end can do to the machine. The wizard and the commands share it.

Each method imports the steps that only it needs, since every command waits for this module.
"""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator

from pydantic import SecretStr

from steps.common import system_record
from steps.common.workflow import Aborting
from steps.convert.services import start_services
from steps.convert.switch.old_system import last_switch
from steps.convert.switch.requests import require_switchable
from steps.workflows import WORKFLOWS, stages_of
from zinstall.engine import launch
from zinstall.engine.events import EventReader, EventWriter
from zinstall.engine.machine import new_records
from zinstall.engine.state import State
from zinstall.model.answers import Answers, Source
from zinstall.model.command import command
from zinstall.model.errors import Damaged, Failure, Refused
from zinstall.model.event import Event, Request
from zinstall.model.finding import Finding
from zinstall.model.job import Workflow
from zinstall.model.journal import Journal, Private, RunStatus
from zinstall.model.layout import TargetDisk
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan, Stage
from zinstall.model.progress import Progress
from zinstall.model.survey import Survey
from zinstall.model.system_record import Known, SystemRecord
from zinstall.model.systems import Discovery
from zinstall.model.text import Say, printable
from zinstall.planner.storage import erasing
from zinstall.planner.storage.identity import runs_on
from zinstall.probe.machine import probe_machine
from zinstall.system import systemd
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.runner import hand_over_terminal

STOP_SECONDS = 120


def require_root() -> None:
    if os.geteuid() != 0:
        raise Refused("This needs root. Run it with sudo.")


def new_journal(plan: Plan, run_id: str) -> Journal:
    job = plan.require_job()
    return Journal(
        workflow=job.workflow,
        run_id=run_id,
        started=time.time(),
        nodes=new_records(WORKFLOWS[job.workflow].nodes_for(job)),
        job=job,
        has_exclusions=bool(plan.selection.exclude),
        consents=erasing.consents_used(plan.findings),
        private=Private(selection=plan.selection),
    )


class RunControl:
    """Of the runs in one workflow's state folder. A conversion and an attachment share theirs."""

    def __init__(self, host: Host | None = None, workflow: Workflow = "convert") -> None:
        self.host = host or Host()
        self._keeper = WORKFLOWS[workflow]
        self.state = self._keeper.state_type(self.host)
        self.system = self if self.state == State(self.host) else RunControl(self.host)
        self._reader: EventReader | None = None
        self.source_passphrases: tuple[SecretStr, ...] = ()
        self._told: set[str] = set()
        self._looked_at: set[str] = set()

    def add_source_passphrase(self, secret: SecretStr) -> None:
        self.source_passphrases = (secret, *self.source_passphrases)

    @contextlib.asynccontextmanager
    async def _opened(self, root: str, subvolume: str) -> AsyncIterator[Installation]:
        if root == "/":
            yield Installation(self.host)
            return
        from zinstall.probe.rescue.opening import open_system

        self._require_idle()
        async with open_system(self.host, root, subvolume, self.source_passphrases) as system:
            yield system

    def _require_idle(self) -> None:
        require_root()
        if self.state.any_worker_running:
            raise Refused(launch.BUSY)

    async def find_systems(self) -> Discovery:
        from zinstall.probe.rescue.discovery import discover

        self._require_idle()
        return await discover(self.host, self.source_passphrases)

    async def probe(self, source: Source | None = None) -> Machine:
        source = source or Source()
        async with self._opened(source.root, source.subvolume) as system:
            return await probe_machine(self.host, system=system)

    async def survey(self, plan: Plan, report: Callable[[Progress], None]) -> Survey:
        from steps.convert.scan import examine_source
        from zinstall.planner.source.volumes import volumes_in_place

        job = plan.job
        assert job
        async with self._opened(*job.origin.source) as system:
            volumes = volumes_in_place(job, plan.selection, system.root or "")
            return await examine_source(system, job, plan.selection, volumes, report)

    async def plan_reclaim(self, machine: Machine, name: str, run_id: str) -> Plan:
        from zinstall.control.reclaim import reclaim_plan

        return await reclaim_plan(self.host, machine, await self.existing_system(), name, run_id)

    def stages(self, plan: Plan) -> list[Stage]:
        return stages_of(plan)

    def save_answers(self, answers: Answers, path: str) -> None:
        from zinstall.control.documents import save_answers

        save_answers(answers, path)

    async def status(self) -> RunStatus | None:
        running, damage = os.geteuid() == 0 and self.state.worker_running, list[str]()
        journal = await self._keeper.find_journal(self.state, damage)
        if journal is None:
            return None
        for warning in damage:
            self.warn_once(warning)
        if not running and (current := journal.current) and current.state == "running":
            cause = "The worker was killed, or the power was cut."
            journal = journal.with_node(current.but(state="interrupted", message=cause))
        is_switching = journal.workflow == "convert" and journal.origin.switches
        return RunStatus(
            journal=journal,
            running=running,
            services_stopped=journal.services_stopped(self.host.boot_id),
            warnings=tuple(damage),
            last_switch=last_switch(self.host) if is_switching else None,
        )

    def known_beside(self, last: RunStatus | None) -> Known:
        """`last` is the system's own run, and not a backup."""
        return system_record.known(self.host, last.journal if last else None)

    async def known(self) -> Known:
        return self.known_beside(await self.system.status())

    async def existing_system(self) -> SystemRecord:
        require_root()
        if system := (await self.known()).system:
            return system
        raise Refused(
            f"There is no journal or system record in {self.system.state.folder}, so zinstall "
            "does not know these pools."
        )

    async def running_system(self) -> tuple[SystemRecord, Machine]:
        system = await self.existing_system()
        machine = await probe_machine(self.host, quick=True)
        if not runs_on(machine, system.layout):
            raise Refused("This is not the converted system. Boot that, and run the command there.")
        return system, machine

    def warn_once(self, warning: str) -> None:
        """On standard error, so that JSON stays JSON."""
        if warning not in self._told:
            self._told.add(warning)
            print(f"warning: {printable(warning)}", file=sys.stderr)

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

    async def look_at_old_system(self, device: str) -> list[Finding]:
        """If this disk holds it, puts on record what was written there since it was copied."""
        from steps.first_boot import staleness

        known = self.known_beside(last := await self.status())
        if known.system is None or known.awaits_commit:
            return []
        machine = await probe_machine(self.host, quick=True)
        disks = [disk for disk in machine.disks if disk.answers_to(device)]
        if not runs_on(machine, known.system.layout) or not any(
            erasing.holds_old_system(disk, known) for disk in disks
        ):
            return []
        with launch.sole_control(self.state):
            old = staleness.OldSystem(self.state, known.system, last.journal if last else None)
            left, found = await old.check(machine, self.source_passphrases)
            old.note(left, is_unseen=any(finding.code != "stale" for finding in found))
        self._looked_at.add(disks[0].path)
        return found

    async def refuse_unlisted_work(self, disks: Iterable[TargetDisk]) -> None:
        """A consent to an erase covers what its plan listed, and nothing that is found now."""
        for disk in (disk for disk in disks if disk.device not in self._looked_at):
            before = erasing.leftovers_on(disk, await self.known())
            await self.look_at_old_system(disk.device)
            now = erasing.leftovers_on(disk, await self.known())
            if news := "; ".join(erasing.leftover_lines([x for x in now if x not in before])):
                raise Refused(
                    f"Only {disk.device} has these: {news}. Nothing was erased. Fetch what you "
                    "need from it, then choose it again."
                )

    async def begin(self, plan: Plan, run_id: str, request: Request) -> None:
        require_root()
        journal = new_journal(plan, run_id)
        workflow = WORKFLOWS[journal.workflow]
        if workflow.runs_on_zfs and journal.job.erases:
            await self.system.refuse_unlisted_work(journal.job.erased_disks)
        with launch.sole_control(self.state):
            if workflow.waits_for_last_run:
                await self.refuse_second_run()
            known = self.known_beside(last := await self.system.status())
            erasing.refuse_unconsented(journal, known)
            self.state.begin(workflow.first_journal(self.state, journal, known, last))
            await self._start(request)

    async def resume(self, request: Request) -> None:
        from steps.common.watch import require_live_pools
        from steps.convert.left_behind import with_own_output

        require_root()
        with launch.sole_control(self.state):
            status = await self.existing()
            if status.journal.aborted:
                raise Refused("The last run was aborted. Start a new one.")
            if request.sync_again and not WORKFLOWS[status.journal.workflow].can_sync:
                raise Refused(
                    "This is the converted system. Only the old one has anything to sync."
                )
            if status.journal.finished and not request.sync_again:
                raise Refused("The run is finished. `zinstall sync` brings its copy up to date.")
            require_live_pools(self.host, status.journal)
            if request.switch:
                require_switchable(status)
            self.state.save(with_own_output(self.host, status.journal.but(switch_at=0)))
            await self._start(request)

    async def _start(self, request: Request) -> None:
        request = request.but(
            caller_unit=systemd.unit_of(self.host, "self"),
            source_passphrases=self.source_passphrases,
        )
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

    async def cancel_switch(self) -> None:
        status = await self.existing()
        if not (status.running and status.journal.switch_at):
            raise Refused("No switch is waiting for its time.")
        async with self._worker_stopped():
            pass

    async def shell(self) -> int:
        return await hand_over_terminal(command("bash" if self.host.has_program("bash") else "sh"))

    async def start_services(self) -> str:
        require_root()
        with launch.sole_control(self.state), self._logged():
            journal, complaint = await start_services(self.host, (await self.existing()).journal)
            self.state.save(journal)
        return complaint

    async def abort(self, say: Say, wipe: bool = False, even_if_booted: bool = False) -> None:
        asked = Aborting(say, wipe, even_if_booted, self.source_passphrases)
        async with self._worker_stopped():
            try:
                journal = (await self.existing()).journal
            except Damaged:
                if wipe or not self.state.set_aside("damaged"):
                    raise
                say(f"The damaged journal is set aside. {self._keeper.after_lost_journal}")
                return
            with self._logged():
                await WORKFLOWS[journal.workflow].abort(self.state, journal, asked)

    @contextlib.asynccontextmanager
    async def _worker_stopped(self) -> AsyncIterator[None]:
        require_root()
        with launch.sole_control(self.state, worker_may_run=True):
            if self.state.worker_running:
                await self.stop()
            deadline = time.monotonic() + STOP_SECONDS
            while self.state.worker_running:
                if time.monotonic() > deadline:
                    raise Failure("The worker does not stop. Reboot, then run `zinstall abort`.")
                await asyncio.sleep(0.2)
            yield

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
