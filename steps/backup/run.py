"""What the nodes of a backup share during one start of the worker."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from steps.backup.vault import VAULT, Vault
from steps.common.passphrases import opens_system
from steps.common.run import DiskNode, DiskRun
from steps.common.system_record import known
from steps.common.watch import lost_disks
from zinstall.engine.node import PassphraseNeeded
from zinstall.engine.state import State
from zinstall.model.backup import Pair, StoredPool
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.job import BackupJob, Original
from zinstall.model.layout import Layout, PoolRole
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.text import some_of
from zinstall.planner.backup.included import as_included, filesystem_paths
from zinstall.planner.backup.replication import snapshot_name, snapshot_prefix
from zinstall.planner.storage.identity import runs_on
from zinstall.probe.datasets import probe_datasets
from zinstall.system import ssh, zfs
from zinstall.system.host import Host


def usable_pools(host: Host) -> set[str]:
    return zfs.pool_states(host).keys() - zfs.suspended_pools(host)


def sent_pools(job: BackupJob) -> list[str]:
    return [*job.replica_of.pools.values(), *job.replica_of.data_pools]


class BackingUp(DiskRun):
    moment = 0
    """When this start of the worker took its snapshots."""
    system: Layout
    keys: Sequence[bytes] = ()
    """The passphrase that was given, and those that are kept for the backup disks."""

    @property
    def job(self) -> BackupJob:
        assert isinstance(self.journal.job, BackupJob)
        return self.journal.job

    @property
    def original(self) -> Original:
        return self.job.replica_of

    @property
    def prefix(self) -> str:
        return snapshot_prefix(self.job.tag)

    @property
    def snapshot(self) -> str:
        return snapshot_name(self.job.tag, self.moment)

    @property
    def there(self) -> Host:
        """The machine that has the destination's datasets."""
        return ssh.reached(self.host, self.job.far)

    @property
    def vault(self) -> Vault:
        return Vault(self.host, self.original.pools["rpool"])

    async def open(self) -> None:
        if self.job.needs_passphrase or self.original.changes_passphrase:
            kept = await self.vault.read() if self.journal.has_root_pool else []
            self.keys = [*dict.fromkeys(filter(None, [self.passphrase, *kept]))]
        if not self.keys:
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
        self.system = system.layout
        # The replica is to boot with the passphrase that its owner knows.
        is_new = self.layout.encrypted and not self.journal.has_root_pool
        if is_new and not await opens_system(self.host, self.system, self.passphrase):
            raise PassphraseNeeded(f"That passphrase does not unlock {self.system.root_pool.name}.")
        if far := self.job.far:
            await ssh.connect(self.host, far)
            self.scopes.push_async_callback(ssh.disconnect, self.host, far)
        await self.inhibit_sleep()

    async def with_any_key(self, unlock: Callable[[bytes], Awaitable[None]]) -> None:
        for key in self.keys[:-1]:
            with contextlib.suppress(PassphraseNeeded):
                return await unlock(key)
        return await unlock(self.keys[-1] if self.keys else b"")

    async def execute_there(self, *commands: Command) -> None:
        for each in commands:
            await self.there.runner.run(each)

    async def pairs(self) -> AsyncIterator[Pair]:
        for role in self.job.tops:
            filesystems = filesystem_paths(self.machine, self.job) if role == "rpool" else {}
            yield Pair(await self.originals(role), await self.stored(role), filesystems)

    async def originals(self, role: PoolRole) -> StoredPool:
        source = await probe_datasets(self.host, self.original.pools[role])
        source.pop(VAULT, None)
        for pool in self.original.data_pools if role == "rpool" else ():
            source |= as_included(self.job.tag, await probe_datasets(self.host, pool))
        return source

    async def stored(self, role: PoolRole) -> StoredPool:
        return await probe_datasets(self.there, self.job.tops[role], TARGET_ROOT)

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
