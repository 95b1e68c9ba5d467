"""What a front end can do with destinations, beside running a backup."""

import contextlib

from steps.backup.records import known_replicas
from steps.backup.vault import Vault
from zinstall.control.runs import RunControl, require_root
from zinstall.engine import launch
from zinstall.model.backup import Replica
from zinstall.model.errors import Damaged, Unreadable
from zinstall.model.far import FarSide
from zinstall.model.job import BackupJob
from zinstall.model.machine import Machine
from zinstall.model.plan import Plan
from zinstall.planner.backup.far_plan import plan_far_backup
from zinstall.planner.backup.plan import Wishes
from zinstall.probe.far import probe_far
from zinstall.system import ssh
from zinstall.system.host import Host


class BackupControl(RunControl):
    def __init__(self, host: Host | None = None) -> None:
        super().__init__(host, "backup")

    def replicas(self) -> tuple[Replica, ...]:
        return known_replicas(self.state)

    async def plan_far(
        self, machine: Machine, far: FarSide, run_id: str, install: bool, wishes: Wishes
    ) -> Plan:
        """Call once it is connected."""
        facts = await probe_far(ssh.reached(self.host, far), far)
        system, replicas = await self.existing_system(), self.replicas()
        return plan_far_backup(machine, system, replicas, far, facts, run_id, install, wishes)

    async def has_kept_passphrase(self) -> bool:
        system = await self.existing_system()
        return await Vault(self.host, system.layout.root_pool.name).exists()

    async def forget(self, name: str) -> None:
        from steps.backup import abort

        require_root()
        with launch.sole_control(self.state):
            with contextlib.suppress(Damaged):
                status = await self.status()
                job = status.journal.job if status and status.resumable else None
                if status and isinstance(job, BackupJob) and job.name == name:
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
