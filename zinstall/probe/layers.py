"""Somebody else's md arrays, LUKS volumes and LVM groups, opened and closed again."""

import os
from collections.abc import Collection, Iterable, Sequence

from pydantic import SecretStr

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Failure
from zinstall.model.text import some_of
from zinstall.probe.disks import probe_disks
from zinstall.system import block, luks, lvm
from zinstall.system.holds import Hold
from zinstall.system.host import Host
from zinstall.system.runner import CommandFailed

LUKS, _MEMBER, _PHYSICAL_VOLUME = "crypto_LUKS", "linux_raid_member", "LVM2_member"
_IN_ORDER = (_MEMBER, LUKS, _PHYSICAL_VOLUME)
_NEEDS = {
    _MEMBER: ("mdadm", "mdadm"),
    LUKS: ("cryptsetup", "cryptsetup-bin"),
    _PHYSICAL_VOLUME: ("lvm", "lvm2"),
}


async def present_disks(host: Host) -> tuple[Disk, ...]:
    await block.settle(host)
    return await probe_disks(host, with_smart=False)


class Layers:
    """Every LUKS volume that a passphrase fits, and what is inside. Nothing reaches their disks."""

    read_only = True

    def __init__(self, hold: Hold, passphrases: Sequence[SecretStr] = ()) -> None:
        self.host, self.hold, self._passphrases = hold.host, hold, passphrases
        self.disks: tuple[Disk, ...] = ()
        self.problems: list[str] = []
        self._tried: set[str] = set()

    async def look(self) -> None:
        self.disks = await present_disks(self.host)

    def devices(self) -> list[BlockDevice]:
        return list({d.path: d for disk in self.disks for d in disk.tree()}.values())

    def locked(self) -> list[BlockDevice]:
        return [d for d in self.devices() if d.filesystem == LUKS and not d.children]

    def wants(self, device: BlockDevice) -> bool:
        opened = (inner for layer in self.hold.opened(self.disks) for inner in layer.tree())
        return device.filesystem == LUKS or device in opened

    def name_for(self, volume: BlockDevice) -> str:
        return self.hold.prefix + os.path.basename(volume.path)

    async def open_all(self) -> None:
        """Until nothing new appears, since each kind of layer can lie inside each other."""
        await self.look()
        while closed := [d for d in self.devices() if self._may_be_closed(d) and self.wants(d)]:
            # Arrays first: the members of an old one also look like what it holds.
            # Groups last, so that all of their devices are known, and can be shielded.
            kind = next(k for k in _IN_ORDER if any(d.filesystem == k for d in closed))
            await self._open([d for d in closed if d.filesystem == kind])
            await self.look()

    def _may_be_closed(self, device: BlockDevice) -> bool:
        if device.path in self._tried or block.is_overlay(device):
            return False
        if device.filesystem == LUKS:
            return not device.children and bool(self._passphrases)
        if device.filesystem == _MEMBER:
            return not any(child.size for child in device.children)
        return device.filesystem == _PHYSICAL_VOLUME

    async def _open(self, devices: list[BlockDevice]) -> None:
        self._tried.update(device.path for device in devices)
        usable = [device for device in devices if self._has_tool(device)]
        for uuid in {d.uuid for d in usable if d.filesystem == _MEMBER}:
            members = [d for d in self.devices() if (d.filesystem, d.uuid) == (_MEMBER, uuid)]
            await self._assemble(members)
        for volume in (d for d in usable if d.filesystem == LUKS):
            await self.unlock(volume, map(luks.as_typed, self._passphrases))
        if physical := [d for d in usable if d.filesystem == _PHYSICAL_VOLUME]:
            for group in await lvm.groups(self.host, self._covered()):
                if any(d.answers_to(path) for d in physical for path in group.devices):
                    await self._activate(group)

    def _has_tool(self, device: BlockDevice) -> bool:
        program, package = _NEEDS[device.filesystem or ""]
        if not (has_tool := self.host.has_program(program)) and not device.children:
            self.problems.append(f"To look into {device.path}, install {package}.")
        return has_tool

    async def _take(self, devices: Sequence[BlockDevice]) -> None:
        if self.read_only:
            await self.hold.freeze(devices)
        await self.hold.build_on(devices)

    async def _assemble(self, members: list[BlockDevice]) -> None:
        if any(child.size for member in members for child in member.children):
            return
        # udev leaves an array that lacks a member half assembled.
        for array in {a for member in members for a in block.holders(self.host, member.path)}:
            await self.host.attempt("mdadm", "--stop", array)
        await self._take([member.but(children=()) for member in members])
        name = f"/dev/md/{self.hold.prefix}{(members[0].uuid or '')[:8]}"
        mode, paths = ["--readonly"] * self.read_only, [member.path for member in members]
        result = await self.host.attempt("mdadm", "--assemble", *mode, "--run", name, *paths)
        if not result.ok:
            self.problems.append(f"The array on {paths[0]} does not start: {result.err.strip()}")

    async def unlock(self, volume: BlockDevice, keys: Iterable[bytes], *options: str) -> None:
        await self._take([volume])
        name, mode = self.name_for(volume), self.read_only
        try:
            await luks.open_volume(self.host, volume.path, name, keys, *options, read_only=mode)
        except CommandFailed as error:
            self.problems.append(f"{volume.path} does not open: {error.result.err.strip()}")

    def _covered(self) -> list[str]:
        return [d.path for d in self.devices() if any(map(block.is_overlay, d.children))]

    async def _activate(self, group: lvm.Group) -> None:
        devices = [d for d in self.devices() if any(map(d.answers_to, group.devices))]
        waiting, only = [volume for volume in group.volumes if volume.is_waiting], []
        if any(v.is_active for v in group.volumes) and not any(map(block.is_overlay, devices)):
            # What is active stays as it is, and nothing can be put under it any more.
            only = [volume for volume in waiting if volume.is_plain or not self.read_only]
            if left := some_of([f"{group.name}/{v.name}" for v in waiting if v not in only]):
                self.problems.append(
                    f"Opening {left} would write to the disk while its group is partly active. "
                    f"Run `vgchange -an {group.name}` first."
                )
            if not only:
                return
            await self.hold.build_on(devices)
        elif not waiting or not await self._shielded(group, devices):
            return
        result = await lvm.activate(self.host, group, only, self._covered(), self.read_only)
        if not result.ok:
            self.problems.append(f"The volume group {group.name}: {result.err.strip()}")

    async def _shielded(self, group: lvm.Group, devices: list[BlockDevice]) -> bool:
        bare = [device for device in devices if not block.is_overlay(device)]
        await self._take(bare)
        if self.read_only and not all(volume.is_plain for volume in group.volumes):
            try:
                for path in (path for path in group.devices if path.startswith("/")):
                    if not any(device.answers_to(path) for device in devices):
                        raise Failure(f"It cannot be put on {path}.")
                for device in bare:
                    await self.hold.overlay(device)
            except Failure as error:
                self.problems.append(
                    f"The volume group {group.name} stays closed: its RAID, thin or snapshot "
                    f"volumes would write to the disk, and only dm-snapshot prevents that. {error}"
                )
                return False
            await self.look()
        return True

    async def close(self, sparing: Collection[str] = ()) -> list[str]:
        """Leaves all as it was found, except on the disks named. The result is what is in use."""
        await self.look()
        return await self.hold.release(self.disks, sparing)
