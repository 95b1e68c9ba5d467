"""The devices under the pools: LUKS volumes with what is inside them, and the members."""

from steps.recover.run import Recovery, RepeatedNode
from zinstall.engine.node import PassphraseNeeded
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Failure
from zinstall.model.text import some_of
from zinstall.planner.recovery.opening import volume_name
from zinstall.probe.layers import LUKS, Layers
from zinstall.probe.pools import members_of
from zinstall.probe.rescue import layers as rescue_layers
from zinstall.system import luks, zfs
from zinstall.system.holds import Hold
from zinstall.system.host import Host


class _PoolLayers(Layers):
    def __init__(self, run: Recovery) -> None:
        super().__init__(run.hold, run.request.source_passphrases)
        self.read_only, self._volumes = not run.opening.options.write, run.opening.volumes

    def wants(self, device: BlockDevice) -> bool:
        return device.uuid in self._volumes if device.filesystem == LUKS else super().wants(device)

    def name_for(self, volume: BlockDevice) -> str:
        return volume_name(volume.uuid or "")

    def locked(self) -> list[BlockDevice]:
        """Of a volume and its image, one is enough."""
        opened = {d.uuid for d in self.devices() if d.filesystem == LUKS and d.children}
        return [d for d in super().locked() if self.wants(d) and d.uuid not in opened]


class Unlock(RepeatedNode):
    name = "unlock"
    title = "Open LUKS volumes"

    async def perform(self, run: Recovery) -> None:
        await open_volumes(run)


class Lock(RepeatedNode):
    name = "lock"
    title = "Close LUKS volumes"

    async def perform(self, run: Recovery) -> None:
        busy = await Layers(run.hold).close()
        # This machine may have started from those very pools since.
        if run.opening.pools[0].guid in {pool.guid for pool in await zfs.imported_pools(run.host)}:
            return
        _require_closed(busy)
        for uuid in run.opening.volumes:
            await luks.close_volume(run.host, volume_name(uuid))


async def close_leftovers(host: Host) -> None:
    """What a zinstall that was killed has left open or read-only, without a recovery's record."""
    await rescue_layers.close_leftovers(host)
    for hold in (Hold(host, "look"), Hold(host, "recovery")):
        if not hold.is_empty:
            _require_closed(await Layers(hold).close())


def _require_closed(busy: list[str]) -> None:
    if busy:
        raise Failure(f"Still in use: {some_of(busy)}. End that, then release again.")


async def open_volumes(run: Recovery) -> None:
    layers = _PoolLayers(run)
    await layers.open_all()
    for volume in layers.locked():
        if problems := [text for text in layers.problems if volume.path in text]:
            raise Failure(problems[0])
        raise PassphraseNeeded(f"{volume.path} is locked, and {run.passphrase_trouble}.")
    for pool in run.opening.pools if layers.read_only else ():
        await run.hold.freeze(device for _, device in members_of(layers.disks, pool.guid))
