"""What the nodes share during one start of the worker, in any workflow that sets up disks."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any, TypeVar

from steps.common.target import Target
from zinstall.engine.events import EventWriter
from zinstall.engine.node import Node, PassphraseNeeded, Run
from zinstall.engine.state import State
from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.event import Event, Request
from zinstall.model.finding import Finding
from zinstall.model.job import Job
from zinstall.model.journal import Journal, Private
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.model.origin import Origin
from zinstall.model.plan import Plan
from zinstall.planner.storage.disks import obstacles
from zinstall.probe.machine import probe_machine
from zinstall.system.installation import Installation


class DiskRun(Run[Journal]):
    machine: Machine
    """As it was when this start of the worker began."""
    new_system: Installation
    """The one that is to boot from the disks."""

    def __init__(
        self, state: State, journal: Journal, request: Request, events: EventWriter
    ) -> None:
        super().__init__(state, journal, request, events)
        self.target = Target(self.host, self.layout, self.job.disks)
        self.source = self.new_system = Installation(self.host)
        self.scopes = contextlib.AsyncExitStack()

    @property
    def job(self) -> Job:
        return self.journal.job

    @property
    def layout(self) -> Layout:
        return self.job.layout

    @property
    def origin(self) -> Origin:
        return self.job.origin

    @property
    def private(self) -> Private:
        return self.journal.private or Private()

    @property
    def passphrase(self) -> bytes:
        secret = self.request.passphrase
        return f"{secret.get_secret_value()}\n".encode() if secret else b""

    def require_passphrase(self) -> None:
        if self.job.needs_passphrase and not self.request.passphrase:
            raise PassphraseNeeded("The pool is encrypted, so its passphrase is needed.")

    async def probe(self) -> Machine:
        return await probe_machine(self.host, quick=True, system=self.source)

    def obstacles(self, machine: Machine, disk: Disk) -> list[str]:
        return obstacles(machine, disk)

    async def inhibit_sleep(self) -> None:
        if self.machine.session.on_battery:
            self.warn("The machine is running on its battery. Plug it in.")
        inhibit = command(
            *("systemd-inhibit", "--what=sleep:handle-lid-switch", "--who=zinstall"),
            *("--why=Setting up ZFS disks", "sleep", "infinity"),
        )
        holder = asyncio.create_task(self.host.runner.run(inhibit, ok=None))
        await asyncio.sleep(0)

        async def end() -> None:
            holder.cancel()
            await asyncio.wait([holder])

        self.scopes.push_async_callback(end)

    async def close(self) -> None:
        async with self.scopes:
            await self.target.close_efi()

    async def abandon(self) -> None:
        await self.scopes.aclose()

    async def execute(self, *commands: Command) -> None:
        for each in commands:
            await self.host.runner.run(
                each, stdin=self.passphrase if each.wants_passphrase else b""
            )

    def warn(self, text: str) -> None:
        self.events.emit(Event(kind="warning", text=text))

    async def remember(self, findings: Iterable[Finding], replacing: tuple[str, ...] = ()) -> None:
        """Log findings, and keep them for the final report in place of earlier ones like them."""
        fresh = tuple(findings)
        for finding in fresh:
            (self.note if finding.level == "note" else self.warn)(str(finding))
        codes = {*replacing, *(finding.code for finding in fresh)}
        kept = tuple(finding for finding in self.private.findings if finding.code not in codes)
        if self.journal.private and kept + fresh != self.private.findings:
            await self.update(private=self.private.but(findings=kept + fresh))


Served = TypeVar("Served", bound=DiskRun, contravariant=True)


class DiskNode(Node[Served]):
    """Declares for the review what it runs. Capitals stand for what is not yet known.

    That is every command which changes a disk, a pool, the firmware, a package or a service.
    `job` is of the kind that the node's workflow does.
    """

    def applies(self, job: Any) -> bool:
        """If not, the job's journal does not have it."""
        return True

    def commands(self, job: Any, plan: Plan) -> Iterable[Command]:
        return ()

    def commands_if_needed(self, job: Any, plan: Plan) -> Iterable[Command]:
        """Those that depend on what it finds, as when it is repeated."""
        return ()
