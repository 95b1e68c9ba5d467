"""What a front end can do with backup disks, beside running a backup."""

import contextlib

from steps.backup.records import known_replicas
from zinstall.control.runs import RunControl, require_root
from zinstall.engine import launch
from zinstall.model.backup import Replica
from zinstall.model.errors import Damaged, Unreadable
from zinstall.system.host import Host


class BackupControl(RunControl):
    def __init__(self, host: Host | None = None) -> None:
        super().__init__(host, "backup")

    def replicas(self) -> tuple[Replica, ...]:
        return known_replicas(self.state)

    async def forget(self, name: str) -> None:
        from steps.backup import abort

        require_root()
        with launch.sole_control(self.state):
            with contextlib.suppress(Damaged):
                status = await self.status()
                if status and status.resumable and status.journal.layout.root_pool.name == name:
                    await abort.abort(self.state, status.journal, lambda _: None)
            await abort.forget(self.state, name)


async def control_in_charge(main: RunControl) -> RunControl:
    """That of a backup while one is unfinished, unless the system's own run is too.

    A journal that cannot be read counts as unfinished, so that it is what the user hears of.
    """
    require_root()
    backups = BackupControl(main.host)
    if not await _is_unfinished(backups):
        return main
    return main if not backups.state.worker_running and await _is_unfinished(main) else backups


async def _is_unfinished(control: RunControl) -> bool:
    try:
        status = await control.status()
    except Unreadable:
        return True
    return status is not None and (status.running or status.resumable)
