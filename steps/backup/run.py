"""What the nodes of a backup share during one start of the worker."""

import contextlib
from collections.abc import AsyncIterator

from steps.common import luks
from steps.common.run import DiskNode, DiskRun
from steps.common.system_record import known
from steps.common.watch import lost_disks
from zinstall.engine.node import PassphraseNeeded
from zinstall.engine.state import State
from zinstall.model import zfs_commands
from zinstall.model.backup import Pair, StoredPool
from zinstall.model.errors import Refused
from zinstall.model.job import BackupJob, Original
from zinstall.model.layout import Layout
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.text import some_of
from zinstall.planner.backup.included import as_included, filesystem_paths
from zinstall.planner.backup.replication import snapshot_name, snapshot_prefix
from zinstall.planner.storage.identity import runs_on
from zinstall.probe.datasets import probe_datasets
from zinstall.system import zfs
from zinstall.system.host import Host


def usable_pools(host: Host) -> set[str]:
    return zfs.pool_states(host).keys() - zfs.suspended_pools(host)


def sent_pools(job: BackupJob) -> list[str]:
    return [*job.replica_of.pools.values(), *job.replica_of.data_pools]


class BackingUp(DiskRun):
    moment = 0
    """When this start of the worker took its snapshots."""

    @property
    def job(self) -> BackupJob:
        assert isinstance(self.journal.job, BackupJob)
        return self.journal.job

    @property
    def original(self) -> Original:
        return self.job.replica_of

    @property
    def prefix(self) -> str:
        return snapshot_prefix(self.layout)

    @property
    def snapshot(self) -> str:
        return snapshot_name(self.layout, self.moment)

    async def open(self) -> None:
        self.require_passphrase()
        self.machine = await self.probe()
        system = known(self.host, State(self.host).load()).system
        if system is None or not runs_on(self.machine, system.layout):
            raise Refused("This is not the system that was being backed up.")
        absent = [pool for pool in self.original.data_pools if pool not in usable_pools(self.host)]
        absent += [p for p in self.original.filesystems if not self.machine.mount_at(p)]
        if absent:
            raise Refused(
                f"This backup includes {some_of(absent)}, which is not there now. Bring that "
                "back and resume, or begin another backup."
            )
        if not self.journal.has_root_pool:
            await self._require_same_passphrase(system.layout)
        await self.inhibit_sleep()

    async def _require_same_passphrase(self, system: Layout) -> None:
        """The replica is to boot with the one that its owner knows."""
        if system.luks:
            attached = (
                d for d in system.disks if self.host.path(d.partition("rpool").path).exists()
            )
            await luks.check_passphrase(self.host, next(attached), self.passphrase)
        elif system.encrypted:
            trial = zfs_commands.load_key(system.root_pool.name, "prompt", only_check=True)
            if not (await self.host.runner.run(trial, stdin=self.passphrase, ok=None)).ok:
                raise PassphraseNeeded(f"That passphrase does not unlock {system.root_pool.name}.")

    async def pairs(self) -> AsyncIterator[Pair]:
        for plan in self.layout.pools:
            source, filesystems = (
                await probe_datasets(self.host, self.original.pools[plan.role]),
                {},
            )
            if plan.role == "rpool":
                filesystems = filesystem_paths(self.machine, self.job)
                for pool in self.original.data_pools:
                    source |= as_included(self.layout, await probe_datasets(self.host, pool))
            yield Pair(source, await self.stored(plan.name), filesystems)

    async def stored(self, replica_dataset: str) -> StoredPool:
        return await probe_datasets(self.host, replica_dataset, TARGET_ROOT)

    async def close(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(super().close)
            await self.target.release()

    async def watch(self) -> str:
        return (
            f"The backup disk ({await lost_disks(self)}) was unplugged or stopped answering, and "
            "ZFS cannot let go of it until a reboot. This system and the earlier backups are "
            "safe. Attach the disk firmly, reboot, and `zinstall resume` goes on."
        )


class EveryTime(DiskNode[BackingUp]):
    """The system and the disk can both change while a backup is stopped."""

    async def is_present(self, run: BackingUp) -> bool:
        return False
