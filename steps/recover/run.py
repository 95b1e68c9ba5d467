"""What the nodes of a recovery share. They run in the caller's process and mount namespace."""

import asyncio
from pathlib import Path

from steps.recover.opened import Opened
from zinstall.engine.node import Node, Run
from zinstall.engine.state import State, read_as
from zinstall.model.command import Command
from zinstall.model.finding import Finding
from zinstall.model.paths import RECOVERY_FOLDER, RUNTIME_FOLDER
from zinstall.model.recovery import Opening, RecoveryJournal
from zinstall.probe.pools import require_zfs
from zinstall.system import zfs
from zinstall.system.holds import Hold

_WATCH_SECONDS = 2


class RecoveryState(State):
    """Apart from a conversion's, which the same machine may have."""

    @property
    def folder(self) -> Path:
        return self.host.path(RECOVERY_FOLDER)

    @property
    def runtime(self) -> Path:
        return self.host.path(f"{RUNTIME_FOLDER}/recovery")

    def create(self) -> None:
        State(self.host).create()
        super().create()

    def recovery(self) -> RecoveryJournal | None:
        return read_as(RecoveryJournal, self.journal_path)


class Recovery(Run[RecoveryJournal]):
    @property
    def opening(self) -> Opening:
        return self.journal.opening

    @property
    def opened(self) -> Opened:
        return Opened(self.host, self.opening)

    @property
    def hold(self) -> Hold:
        return Hold(self.host, "recovery")

    @property
    def passphrase_trouble(self) -> str:
        has_tried = self.request.source_passphrases
        return "no passphrase given opens it" if has_tried else "needs its passphrase"

    async def open(self) -> None:
        await require_zfs(self.host)

    async def watch(self) -> str:
        while not {p.alias for p in self.opening.pools} & set(zfs.suspended_pools(self.host)):
            await asyncio.sleep(_WATCH_SECONDS)
        return (
            "The pool's disk was unplugged or stopped answering, and ZFS cannot let go of it until "
            "a reboot. Attach it firmly, reboot, and run `zinstall recover release`."
        )

    async def execute(self, *commands: Command) -> None:
        for each in commands:
            await self.host.runner.run(each)

    async def remember(self, *findings: Finding, replacing: str) -> None:
        kept = (finding for finding in self.journal.findings if finding.code != replacing)
        await self.update(findings=(*kept, *findings))


class RepeatedNode(Node[Recovery]):
    """A node that looks for itself at what is left to do, and so is done at every start."""

    async def is_present(self, run: Recovery) -> bool:
        return False
