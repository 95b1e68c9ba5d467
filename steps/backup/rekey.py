from collections.abc import Iterable

from steps.backup.records import update_replica
from steps.backup.run import BackingUp
from steps.common import passphrases
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT_KEY
from zinstall.model.command import Command, command
from zinstall.model.finding import warning
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan

_STILL_EARLIER = warning(
    "earlier-passphrase",
    "The backup disk still has an earlier passphrase, which this system does not know.",
    "Run `zinstall passphrase` with that one and the present one, then back up again.",
)


class Rekey(DiskNode[BackingUp]):
    name = "rekey"
    title = "Change its passphrase"
    needs = ("verify",)

    def applies(self, job: BackupJob) -> bool:
        return job.replica_of.changes_passphrase

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        if job.layout.luks:
            device = job.disks[0].partition("rpool").path
            yield command("cryptsetup", "luksAddKey", "--batch-mode", device)
            yield command("cryptsetup", "luksRemoveKey", device)
        else:
            yield zfs_commands.change_key(f"{job.tops['rpool']}[/DATASET]")
        yield zfs_commands.destroy(f"{job.replica_of.pools['rpool']}/PASSPHRASES", "descendants")

    async def perform(self, run: BackingUp) -> None:
        current = None
        for key in run.keys:
            if await passphrases.opens_system(run.host, run.system, key):
                current = key
                break
        if current is None or not await _change(run, current):
            await run.remember([_STILL_EARLIER])
            return
        update_replica(run.state, run.job.name, has_earlier_passphrase=False)
        await run.vault.tidy(run.state, current)


async def _change(run: BackingUp, new: bytes) -> bool:
    earlier = [key for key in run.keys if key != new]
    if run.layout.luks:
        devices = passphrases.volumes_of(run.host, run.layout)
        return await passphrases.change_volumes(run.host, devices, earlier, new)
    # Each stream has brought the new one along. That leaves the datasets which got none.
    for copy in (await run.stored("rpool")).values():
        is_root = KEPT_KEY in copy.properties and not copy.inherits_key
        if is_root and not copy.snapshot(run.snapshot):
            await passphrases.change_dataset(run.host, copy.name, earlier, new)
    return await passphrases.change_dataset(run.host, run.job.tops["rpool"], earlier, new)
