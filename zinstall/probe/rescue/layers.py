"""md arrays, LUKS volumes and LVM groups, opened read-only and closed again."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence

from pydantic import SecretStr

from zinstall.model.command import command
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.paths import OPENED_SYSTEM, RUNTIME_FOLDER
from zinstall.model.plan import LABEL_PREFIX
from zinstall.probe.disks import probe_disks
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.lock import try_lock
from zinstall.system.luks import WRONG_PASSPHRASE
from zinstall.system.mounts import list_mounts

VOLUME_PREFIX = f"{LABEL_PREFIX}source-"
LOCK_SECONDS = 60
_NEEDS = {
    "linux_raid_member": ("mdadm", "mdadm"),
    "crypto_LUKS": ("cryptsetup", "cryptsetup-bin"),
    "LVM2_member": ("lvm", "lvm2"),
}
_LVM_WRITES_NOTHING = "global/metadata_read_only=1 backup/backup=0 backup/archive=0"


class Layers:
    def __init__(self, host: Host, passphrases: Sequence[SecretStr]) -> None:
        self.host, self._passphrases = host, passphrases
        self.disks: tuple[Disk, ...] = ()
        self.problems: list[str] = []
        self._tried: set[str] = set()
        self._opened: set[str] = set()
        self._frozen: set[str] = set()

    async def look(self) -> None:
        await block.settle(self.host)
        self.disks = await probe_disks(self.host, with_smart=False)

    def devices(self) -> list[BlockDevice]:
        """Once each, and without those that zinstall made: they are targets."""

        def below(device: BlockDevice) -> Iterator[BlockDevice]:
            if not (device.partition_label or "").startswith(LABEL_PREFIX):
                yield device
                for child in device.children:
                    yield from below(child)

        return list({d.path: d for disk in self.disks for d in below(disk)}.values())

    def named(self, name: str) -> list[BlockDevice]:
        return [device for device in self.devices() if device.answers_to(name)]

    def locked(self) -> list[BlockDevice]:
        return [d for d in self.devices() if d.filesystem == "crypto_LUKS" and not d.children]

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
        return None

    async def freeze(self, device: BlockDevice) -> None:
        """A read-only mount still replays a journal, unless the device itself is read-only."""
        for layer in self.stack(device):
            if self.host.read(f"/sys/dev/block/{layer.number}/ro").strip() != "1":
                self._frozen.add(layer.path)
                await self.host.query("blockdev", "--setro", layer.path)

    async def open_all(self) -> None:
        """Until nothing new appears, since each kind of layer can lie inside each other."""
        await self.look()
        # A zinstall that was killed leaves its volumes open.
        for device in self.devices():
            if device.path.startswith(f"/dev/mapper/{VOLUME_PREFIX}"):
                self._opened |= {inner.path for inner in device.tree()}
        while closed := [
            device
            for device in self.devices()
            if device.filesystem in _NEEDS
            and device.path not in self._tried
            and not self.writer(device)
        ]:
            async with self._noting_what_opens():
                # Arrays first: the members of an old one also look like what it holds.
                members = [d for d in closed if d.filesystem == "linux_raid_member"]
                await self._open(members or closed)

    async def _open(self, devices: list[BlockDevice]) -> None:
        usable = []
        for device in devices:
            self._tried.add(device.path)
            program, package = _NEEDS[device.filesystem or ""]
            if self.host.has_program(program):
                await self.freeze(device)
                usable.append(device)
            elif not device.children:
                self.problems.append(f"To look into {device.path}, install {package}.")
        for uuid in {d.uuid for d in usable if d.filesystem == "linux_raid_member"}:
            await self._assemble([d for d in usable if d.uuid == uuid])
        for device in (d for d in usable if d.filesystem == "crypto_LUKS" and not d.children):
            for passphrase in self._passphrases:
                if await self._unlock(device, stdin=f"{passphrase.get_secret_value()}\n"):
                    break
        if volumes := [d.path for d in usable if d.filesystem == "LVM2_member"]:
            await self._activate(volumes)

    @contextlib.asynccontextmanager
    async def _noting_what_opens(self) -> AsyncIterator[None]:
        """By looking, since udev opens further layers by itself."""
        before = {device.path for device in self.devices()}
        try:
            yield
        finally:
            await self.look()
            layers = (d for d in self.devices() if d.kind not in ("disk", "loop", "part"))
            self._opened |= {layer.path for layer in layers} - before

    async def _assemble(self, members: list[BlockDevice]) -> None:
        if any(child.size for member in members for child in member.children):
            return
        # udev leaves an array that lacks a member half assembled.
        for array in {a for member in members for a in block.holders(self.host, member.path)}:
            await self.host.attempt("mdadm", "--stop", array)
        name = f"/dev/md/{VOLUME_PREFIX}{(members[0].uuid or '')[:8]}"
        paths = [member.path for member in members]
        result = await self.host.attempt("mdadm", "--assemble", "--readonly", "--run", name, *paths)
        if not result.ok:
            self.problems.append(f"The array on {paths[0]} does not start: {result.err.strip()}")

    async def _unlock(self, device: BlockDevice, *options: str, stdin: str = "") -> bool:
        name = f"{VOLUME_PREFIX}{os.path.basename(device.path)}"
        unlock = command("cryptsetup", "open", "--readonly", *options, device.path, name)
        result = await self.host.runner.run(unlock, ok=None, stdin=os.fsencode(stdin))
        if result.status not in (0, WRONG_PASSPHRASE):
            self.problems.append(f"{device.path} does not open: {result.err.strip()}")
        return result.ok

    async def unlock_with_file(self, device: BlockDevice, *options: str) -> None:
        async with self._noting_what_opens():
            await self.freeze(device)
            await self._unlock(device, *options)
        await self.open_all()

    async def _activate(self, volumes: list[str]) -> None:
        listing = await self.host.attempt(
            *("lvm", "pvs", "--config", _LVM_WRITES_NOTHING, "--noheadings", "-o", "vg_name"),
            *volumes,
        )
        for group in sorted(set(listing.out.split())):
            read_only = f"activation/read_only_volume_list={json.dumps([group])}"
            result = await self.host.attempt(
                *("lvm", "vgchange", "--config", f"{_LVM_WRITES_NOTHING} {read_only}"),
                *("--activate", "y", "--monitor", "n", group),
            )
            if not result.ok:
                self.problems.append(f"The volume group {group}: {result.err.strip()}")

    async def close(self, sparing: Collection[str] = ()) -> None:
        """Leave all as it was found, except on the disks named."""
        await self.look()
        spared = {d.path for disk in self.disks if disk.path in sparing for d in disk.tree()}
        layers = {layer.path: layer for disk in self.disks for layer in block.layers_of(disk)}
        # One that spans disks can come up after what it rests on, so go on while any closes.
        while closed := [
            path
            for path, layer in layers.items()
            if path in self._opened - spared and (await block.close_layer(self.host, layer)).ok
        ]:
            self._opened.difference_update(closed)
            self._frozen.difference_update(closed)
        for path in sorted(self._frozen - spared):
            await self.host.attempt("blockdev", "--setrw", path)
            self._frozen.remove(path)


@contextlib.asynccontextmanager
async def open_layers(host: Host, passphrases: Sequence[SecretStr]) -> AsyncIterator[Layers]:
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(os.close, await _only_opener(host))
        if any(mount.target == OPENED_SYSTEM for mount in list_mounts(host)):
            await host.query("umount", "--recursive", OPENED_SYSTEM)
        layers = Layers(host, passphrases)
        stack.push_async_callback(layers.close)
        await layers.open_all()
        yield layers


async def _only_opener(host: Host) -> int:
    folder = host.path(RUNTIME_FOLDER)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + LOCK_SECONDS
    while (lock := try_lock(folder / "source.lock")) is None:
        if time.monotonic() > deadline:
            raise Refused("Another zinstall has the installed system open.")
        await asyncio.sleep(0.2)
    return lock
