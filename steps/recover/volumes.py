"""The LUKS volumes under the pools."""

from steps.recover.run import Looking, Recovery
from zinstall.engine.node import PassphraseNeeded
from zinstall.planner.recovery.opening import volume_name
from zinstall.probe.pools import present_disks
from zinstall.system import luks, zfs


class Unlock(Looking):
    name = "unlock"
    title = "Open LUKS volumes"

    async def perform(self, run: Recovery) -> None:
        await open_volumes(run)


class Lock(Looking):
    name = "lock"
    title = "Close LUKS volumes"

    async def perform(self, run: Recovery) -> None:
        # This machine may have started from those very pools since.
        in_use = {pool.guid for pool in await zfs.imported_pools(run.host)}
        for uuid in () if run.opening.pools[0].guid in in_use else run.opening.volumes:
            await luks.close_volume(run.host, volume_name(uuid))


async def open_volumes(run: Recovery) -> None:
    disks = await present_disks(run.host) if run.opening.volumes else ()
    locked = {
        device.uuid: device
        for disk in disks
        for device in disk.tree()
        if device.uuid in run.opening.volumes and not device.children
    }
    passphrases, read_only = run.request.source_passphrases, not run.opening.options.write
    for uuid, device in locked.items():
        name = volume_name(uuid)
        if not await luks.open_volume(run.host, device.path, name, passphrases, read_only):
            raise PassphraseNeeded(f"{device.path} is locked, and {run.passphrase_trouble}.")
