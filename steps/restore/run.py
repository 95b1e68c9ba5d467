"""What the nodes of a restore share during one start of the worker."""

from steps.common.run import DiskRun
from steps.common.watch import REBOOT_ADVICE, lost_disks
from steps.convert.journal_copies import renew_copies
from steps.restore.scratch import at_hand
from steps.restore.source import OpenBackup, open_backup
from zinstall.model.errors import Refused
from zinstall.model.job import RestoreJob
from zinstall.model.journal import Private
from zinstall.model.paths import TARGET_ROOT
from zinstall.planner.backup.replication import parent_of
from zinstall.system import luks, ssh
from zinstall.system.installation import Installation


class Restoration(DiskRun):
    backup: OpenBackup
    """Open until the datasets are set up."""

    @property
    def job(self) -> RestoreJob:
        assert isinstance(self.journal.job, RestoreJob)
        return self.journal.job

    @property
    def keys(self) -> list[bytes]:
        others = map(luks.as_typed, self.request.source_passphrases)
        return [*dict.fromkeys(filter(None, [self.passphrase, *others]))]

    async def open(self) -> None:
        self.require_passphrase()
        self.journal = self.journal.but(private=self.journal.private or Private())
        self.machine = await self.probe()
        self.new_system = Installation(self.host, TARGET_ROOT)
        source, snapshot = self.job.restoring.source, self.job.restoring.snapshot
        if source.far:
            self.scopes.push_async_callback(ssh.disconnect, self.host, source.far)
        if not self.journal.has_done("datasets"):
            opening = open_backup(self.host, source, self.keys)
            self.backup = await self.scopes.enter_async_context(opening)
            if not self.backup.catalog.environment(snapshot):
                raise Refused(f"The backup no longer has {snapshot}. Abort, and choose another.")
        if self.layout.encryption == "native" and not self.journal.has_root_pool:
            await self._require_its_passphrase()
        await self.inhibit_sleep()

    async def _require_its_passphrase(self) -> None:
        """The new pool gets it. The root's parent is empty, and has the root's key."""
        backup = OpenBackup(self.host, self.backup.catalog, [self.passphrase])
        snapshot, root = self.job.restoring.snapshot, self.layout.environment.root
        copy = backup.catalog.at("rpool", snapshot)[parent_of(root.partition("/")[2])]
        async with at_hand(backup, copy, snapshot, self.state.runtime, lambda _: None) as name:
            await backup.unlock(name)

    async def mirror(self) -> None:
        """A rescue system forgets everything at a reboot."""
        await renew_copies(self, self.journal.public())

    async def close(self) -> None:
        try:
            await self.target.release()
        finally:
            await super().close()

    async def watch(self) -> str:
        return f"The disk ({await lost_disks(self)}) stopped answering. {REBOOT_ADVICE}"
