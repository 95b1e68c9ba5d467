"""Every layer that an installed system could lie in, open for one zinstall at a time."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence

from pydantic import SecretStr

from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Refused
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.paths import OPENED_SYSTEM, RUNTIME_FOLDER
from zinstall.probe.layers import Layers
from zinstall.system import block
from zinstall.system.holds import Hold
from zinstall.system.host import Host
from zinstall.system.lock import is_locked, try_lock
from zinstall.system.mounts import list_mounts

LOCK_SECONDS = 60
_LOCK = f"{RUNTIME_FOLDER}/source.lock"


class SourceLayers(Layers):
    def __init__(self, hold: Hold, passphrases: Sequence[SecretStr], only: Collection[str]) -> None:
        super().__init__(hold, passphrases)
        self._only = only

    def devices(self) -> list[BlockDevice]:
        """Once each, and without those that zinstall made: they are targets."""

        def below(device: BlockDevice) -> Iterator[BlockDevice]:
            if not (device.partition_label or "").startswith(LABEL_PREFIX):
                yield device
                for child in device.children:
                    yield from below(child)

        return list({d.path: d for disk in self.disks for d in below(disk)}.values())

    def wants(self, device: BlockDevice) -> bool:
        return (not self._only or device.uuid in self._only) and not self.writer(device)

    def named(self, name: str) -> list[BlockDevice]:
        return [device for device in self.devices() if device.answers_to(name)]

    def stack(self, device: BlockDevice) -> list[BlockDevice]:
        """A device, its other members if it is btrfs, and all below them but partitioned disks."""
        members = {
            d.path
            for d in self.devices()
            if d.path == device.path or (d.filesystem == "btrfs" and d.uuid == device.uuid)
        }
        return [
            d
            for d in self.devices()
            if members & {inner.path for inner in d.tree()}
            and (d.path in members or not any(child.kind == "part" for child in d.children))
        ]

    def writer(self, device: BlockDevice) -> str | None:
        """What the running system writes to in or beside a device, so that it could change."""
        writable = {mount.target for mount in list_mounts(self.host) if "ro" not in mount.options}
        for inner in (inner for holder in self.stack(device) for inner in holder.tree()):
            if "[SWAP]" in inner.mountpoints:
                return f"{inner.path} is in use as swap"
            if places := writable.intersection(inner.mountpoints):
                return f"{inner.path} is mounted writable at {min(places)}"
        for path, program in block.open_for_writing(self.host).items():
            if device.answers_to(path):
                return f"{device.path} is being written by {program}"
        return None


@contextlib.asynccontextmanager
async def open_layers(
    host: Host, passphrases: Sequence[SecretStr], only: Collection[str] = ()
) -> AsyncIterator[SourceLayers]:
    """With `only`, no layers but those with these UUIDs."""
    async with _alone(host):
        layers = SourceLayers(Hold(host, "source"), passphrases, only)
        try:
            await layers.open_all()
            yield layers
        finally:
            await layers.close()


async def close_leftovers(host: Host) -> None:
    if not Hold(host, "source").is_empty and not is_locked(host.path(_LOCK)):
        async with _alone(host):
            pass


@contextlib.asynccontextmanager
async def _alone(host: Host) -> AsyncIterator[None]:
    """Begins by closing what a zinstall that was killed has left open."""
    host.path(RUNTIME_FOLDER).mkdir(0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + LOCK_SECONDS
    while (lock := try_lock(host.path(_LOCK))) is None:
        if time.monotonic() > deadline:
            raise Refused("Another zinstall has the installed system open.")
        await asyncio.sleep(0.2)
    try:
        if any(mount.target == OPENED_SYSTEM for mount in list_mounts(host)):
            await host.query("umount", "--recursive", OPENED_SYSTEM)
        if not (hold := Hold(host, "source")).is_empty:
            await Layers(hold).close()
        yield
    finally:
        os.close(lock)
