"""What the screens share: the machine, the answers so far, and the ways between them."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from pydantic import SecretStr

from screens.backend import (
    Backend,
    BackupBackend,
    EnvironmentBackend,
    FirstBootBackend,
    OnStickBackend,
    RecoveryBackend,
    RescueSystemBackend,
    RestoreBackend,
    RunBackend,
    SpeedBackend,
    StickBackend,
)
from zinstall.model.answers import ANSWERS_VERSION, Answers, Datasets, RunOptions, Source, Target
from zinstall.model.backup import Replica
from zinstall.model.disk import Disk
from zinstall.model.event import Request
from zinstall.model.finding import Finding, blockers, gravest_first
from zinstall.model.job import Workflow
from zinstall.model.journal import RunStatus
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan
from zinstall.model.system_record import Known, SystemRecord
from zinstall.model.systems import Discovery
from zinstall.planner.backup.other_data import Decisions
from zinstall.planner.checks.machine import machine_findings, unsupported_system
from zinstall.planner.plan import make_plan
from zinstall.planner.room.ways import chosen_disks
from zinstall.planner.storage.erasing import answered, guarded

Start = Callable[[], Awaitable[None]]


class Navigator(Protocol):
    def go_home(self) -> None: ...
    def turn_page(self, current: type | None, step: int) -> None: ...
    def open_from_summary(self, page: type[Any]) -> None: ...
    def watch_run(self, start: Start | None) -> None: ...
    def resume_run(self, status: RunStatus, request: Request) -> None: ...


@dataclass
class Attaching:
    """The pools of the running system, and the disk that is to join them."""

    system: SystemRecord
    disk: Disk | None = None


@dataclass
class BackingUp:
    """The pools of the running system, its backup disks, and the disk that is chosen now."""

    system: SystemRecord
    replicas: tuple[Replica, ...] = ()
    disk: Disk | None = None
    decisions: Decisions = field(default_factory=dict)


@dataclass
class Session:
    backend: Backend
    navigator: Navigator
    dry_run: bool = False
    recorded: Machine | None = None
    recovery: RecoveryBackend | None = None
    first_boot: FirstBootBackend | None = None
    backups: BackupBackend | None = None
    speed: SpeedBackend | None = None
    saved: Answers | None = None
    """The answers file that was opened."""
    environments: EnvironmentBackend | None = None
    sticks: StickBackend | None = None
    rescue_system: RescueSystemBackend | None = None
    on_stick: OnStickBackend | None = None
    """Set if the running system is the rescue stick."""
    restores: RestoreBackend | None = None
    machine: Machine = field(default_factory=Machine)
    answers: Answers = field(
        default_factory=lambda: Answers(version=ANSWERS_VERSION, target=Target(disks=()))
    )
    passphrase: SecretStr | None = None
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    discovery: Discovery | None = None
    """Set while a system that is not running is being chosen or converted."""
    known: Known = field(default_factory=Known)
    attaching: Attaching | None = None
    backing_up: BackingUp | None = None
    guided: Workflow | None = None
    """Set while a reclaim, a growth or a restore is being chosen."""
    suggested: set[str] = field(default_factory=set)
    """Suggestions are filled in once, so that one that was turned down stays so."""
    may_search_disks: bool = False
    """For a journal. The rescue stick mounts nothing until its user asks for a conversion."""
    declines_packages: bool = False
    detour: type | None = None
    """The page that was opened from the summary, until that is shown again."""

    def __post_init__(self) -> None:
        self.answers = self.saved or self.answers
        self.return_to_running_system()

    @property
    def has_saved_answers(self) -> bool:
        return self.saved is not None and _is_same_system(self.saved.source, self.answers.source)

    @property
    def has_saved_disks(self) -> bool:
        is_unchanged = self.saved is not None and self.saved.target == self.answers.target
        return self.has_saved_answers and is_unchanged and bool(self.disks)

    @property
    def runs(self) -> RunBackend:
        return self.backups if self.backups and self.backing_up else self.backend

    @property
    def workflow(self) -> Workflow:
        if self.guided:
            return self.guided
        return "backup" if self.backing_up else "attach" if self.attaching else "convert"

    async def look(self) -> None:
        self.machine = self.recorded or await self.backend.probe(self.answers.source)
        if self.recorded and (rescue := self.recorded.rescue):
            self.answer("source", root=rescue.root, subvolume=rescue.subvolume)

    async def open_system(self, source: Source) -> None:
        self.machine = await self.backend.probe(source)
        self._change_source(source)

    def return_to_running_system(self) -> None:
        self.discovery = self.attaching = self.backing_up = self.guided = self.detour = None
        if not self.recorded:
            self._change_source(Source())

    def _change_source(self, source: Source) -> None:
        """Answers that name one system's folders and units mean nothing for another."""
        if _is_same_system(self.answers.source, source):
            return
        self.suggested.clear()
        if self.saved and _is_same_system(self.saved.source, source):
            self.answers = self.saved
            return
        self.answers = self.answers.but(source=source, datasets=Datasets(), run=RunOptions())
        if self.answers.pool.encryption == "none":
            self.answer("pool", encryption=None)  # no consent to decrypt this one

    @property
    def look_only_reason(self) -> str | None:
        if self.recorded:
            return "this is a recorded machine"
        if self.dry_run:
            return "this is a dry run"
        if self.workflow == "convert" and blockers(self.machine_findings):
            return "this machine cannot be converted as it is"
        return None if self.machine.session.is_root else "zinstall is not running as root"

    @property
    def machine_findings(self) -> tuple[Finding, ...]:
        unsupported = unsupported_system(self.machine)
        return (unsupported,) if unsupported else gravest_first(machine_findings(self.machine))

    @property
    def disks(self) -> tuple[Disk, ...]:
        found = chosen_disks(self.machine, self.answers)
        return () if isinstance(found, Finding) else found

    @property
    def shared_disk(self) -> Disk | None:
        return next(iter(self.disks), None) if self.answers.target.shares_disk else None

    def plan(self) -> Plan:
        plan = make_plan(self.machine, self.answers, self.run_id)
        return guarded(plan, self.known, answered(self.answers.target))

    def begin(self, plan: Plan) -> None:
        needs_passphrase = plan.job and plan.job.needs_passphrase
        request = Request(passphrase=self.passphrase if needs_passphrase else None)
        self.navigator.watch_run(partial(self.runs.begin, plan, self.run_id, request))

    def answer(self, table: str, **values: Any) -> None:
        self.answers = self.answers.but(**{table: getattr(self.answers, table).but(**values)})


def _is_same_system(one: Source, other: Source) -> bool:
    return (one.root, one.subvolume) == (other.root, other.subvolume)
