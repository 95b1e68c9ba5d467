"""What the screens share: the machine, the answers so far, and the ways between them."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import SecretStr

from screens.backend import Backend
from zinstall.model.answers import ANSWERS_VERSION, Answers, Target
from zinstall.model.disk import Disk
from zinstall.model.event import Request
from zinstall.model.finding import blockers
from zinstall.model.journal import RunStatus
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan
from zinstall.planner.checks.machine import machine_findings, unsupported_system
from zinstall.planner.plan import find_target, make_plan

Start = Callable[[], Awaitable[None]]


class Navigator(Protocol):
    def go_home(self) -> None: ...
    def turn_page(self, current: type | None, step: int) -> None: ...
    def watch_run(self, start: Start | None) -> None: ...
    def resume_run(self, status: RunStatus, request: Request) -> None: ...


@dataclass
class Session:
    backend: Backend
    navigator: Navigator
    dry_run: bool = False
    recorded: Machine | None = None
    machine: Machine = field(default_factory=Machine)
    answers: Answers = field(
        default_factory=lambda: Answers(version=ANSWERS_VERSION, target=Target(disks=()))
    )
    passphrase: SecretStr | None = None
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    async def look(self) -> None:
        self.machine = self.recorded or await self.backend.probe()

    @property
    def look_only_reason(self) -> str | None:
        if self.recorded:
            return "this is a recorded machine"
        if self.dry_run:
            return "this is a dry run"
        if unsupported_system(self.machine) or blockers(machine_findings(self.machine)):
            return "this machine cannot be converted as it is"
        return None if self.machine.session.is_root else "zinstall is not running as root"

    @property
    def disk(self) -> Disk | None:
        found = find_target(self.machine, self.answers)
        return found if isinstance(found, Disk) else None

    def plan(self) -> Plan:
        return make_plan(self.machine, self.answers, self.run_id)

    def answer(self, table: str, **values: Any) -> None:
        self.answers = self.answers.but(**{table: getattr(self.answers, table).but(**values)})
