"""Looking into a backup, to restore it or to fetch from it."""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from zinstall.control.runs import require_root
from zinstall.engine import launch
from zinstall.engine.node import PassphraseNeeded
from zinstall.engine.state import State
from zinstall.model.errors import BadInput, Refused, SourceLocked
from zinstall.model.far import FarSide
from zinstall.model.job import BackupSource
from zinstall.model.progress import Report
from zinstall.planner.backup.catalog import Catalog, Offer
from zinstall.system import luks, ssh, zfs
from zinstall.system.host import Host

if TYPE_CHECKING:
    from steps.restore.source import OpenBackup


class RestoreControl:
    """Each look raises `SourceLocked` while none of the passphrases opens the backup."""

    def __init__(self, host: Host) -> None:
        self._host = host

    async def connect(self, far: FarSide) -> FarSide:
        await ssh.connect(self._host, far := ssh.with_login(far))
        return far

    async def connect_by_hand(self, far: FarSide) -> int:
        await ssh.connect_by_hand(self._host, ssh.with_login(far))
        return 0

    @contextlib.asynccontextmanager
    async def _opened(
        self, source: BackupSource, passphrases: Sequence[SecretStr]
    ) -> "AsyncIterator[OpenBackup]":
        from steps.restore.source import open_backup

        require_root()
        if not zfs.module_loaded(self._host):
            await self._host.attempt("modprobe", "zfs")
        if not zfs.module_loaded(self._host):
            raise Refused("This system has no ZFS. `zinstall get-zfs` installs it.")
        with launch.sole_control(State(self._host)):
            try:
                async with open_backup(
                    self._host, source, [*map(luks.as_typed, passphrases)]
                ) as it:
                    yield it
            except PassphraseNeeded as error:
                raise SourceLocked(str(error)) from None

    async def catalog(self, source: BackupSource, passphrases: Sequence[SecretStr]) -> Catalog:
        async with self._opened(source, passphrases) as backup:
            return backup.catalog

    async def offer(self, source: BackupSource, passphrases: Sequence[SecretStr]) -> Offer:
        async with self._opened(source, passphrases) as backup:
            backup.catalog.chosen(None)  # refuses one that never finished
            return Offer(backup.catalog, await backup.describe())

    async def fetch(
        self,
        source: BackupSource,
        passphrases: Sequence[SecretStr],
        path: str,
        snapshot: str | None,
        to: str,
        report: Report,
    ) -> tuple[str, list[str]]:
        """The snapshot that it came from, and the datasets within it, which are left out."""
        from steps.common.copying_out import taken
        from steps.restore.fetch import fetch

        if os.path.lexists(to):
            raise taken(to)
        if not (target := Path(os.path.realpath(to))).parent.is_dir():
            raise BadInput(f"There is no folder {target.parent}.")
        async with self._opened(source, passphrases) as backup:
            chosen = backup.catalog.chosen(snapshot)
            return chosen, await fetch(backup, path, chosen, target, report)
