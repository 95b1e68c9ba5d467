"""What was done to somebody else's devices, noted beforehand so that a crash cannot lose it."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.system import block
from zinstall.system.files import write_atomically
from zinstall.system.host import Host

OVERLAY_BYTES = 64 * 1024 * 1024
# The rules of mdadm (64) and LVM (69) would start what is in a new device, writable.
_NO_ACTIVATION = "".join(
    f'KERNEL=="dm-*|md*", {device}, ENV{{ID_FS_TYPE}}=="LVM2_member|*_raid_member", '
    'ENV{DM_UDEV_DISABLE_OTHER_RULES_FLAG}="1", ENV{SYSTEMD_READY}="0"\n'
    for device in ('ATTR{ro}=="1"', f'ENV{{DM_NAME}}=="{block.OVERLAY_PREFIX}*"')
)

_Kind = Literal["frozen", "bases", "overlays"]


@dataclass(frozen=True)
class Hold:
    """The notes are in /run, and so end with the boot, as does all that they describe."""

    host: Host
    purpose: Literal["source", "look", "recovery"]

    @property
    def prefix(self) -> str:
        return f"{LABEL_PREFIX}{self.purpose}-"

    @property
    def _rule(self) -> Path:
        return self.host.path(f"/run/udev/rules.d/63-{self.prefix}hold.rules")

    def _folder(self, kind: _Kind) -> Path:
        return self.host.path(f"{RUNTIME_FOLDER}/{self.purpose}-{kind}")

    def _notes(self, kind: _Kind) -> dict[str, Path]:
        return {unquote(note.name): note for note in self._folder(kind).glob("%2F*")}

    def _note(self, kind: _Kind, device: BlockDevice, lines: Iterable[str] = ()) -> Path:
        self.host.path(RUNTIME_FOLDER).mkdir(0o700, parents=True, exist_ok=True)
        self._folder(kind).mkdir(exist_ok=True)
        note = self._folder(kind) / quote(device.path, safe="")
        if not note.exists():
            write_atomically(note, os.fsencode("\n".join(lines)))
        return note

    @property
    def is_empty(self) -> bool:
        return not (self._notes("frozen") or self._notes("bases") or self._rule.exists())

    async def freeze(self, devices: Iterable[BlockDevice]) -> None:
        """The kernel then refuses the writes of programs, and filesystems make none."""
        # A virtual machine would lose its disk.
        taken = block.open_for_writing(self.host)
        for device in devices:
            is_frozen = self.host.read(f"/sys/dev/block/{device.number}/ro").strip() == "1"
            if not is_frozen and not any(map(device.answers_to, taken)):
                self._note("frozen", device)
                await self.host.query("blockdev", "--setro", device.path)

    async def build_on(self, devices: Iterable[BlockDevice]) -> None:
        """Whatever comes to lie on these from now on is closed at the release."""
        for device in devices:
            self._note("bases", device, (layer.path for layer in block.layers_of(device)))
        if not self._rule.exists():
            self._rule.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._rule, _NO_ACTIVATION.encode(), 0o644)
            await self.host.attempt("udevadm", "control", "--reload")

    async def overlay(self, device: BlockDevice) -> None:
        """Covers a base with a device that reads the same, and keeps its writes in memory.

        The kernel's own drivers write even to a device that is read-only. Once the memory is full,
        writes fail and reads go on.
        """
        os.truncate(memory := self._note("overlays", device), OVERLAY_BYTES)
        loop = (await self.host.query("losetup", "--find", "--show", memory)).strip()
        table = f"0 {device.size // 512} snapshot {device.number} {loop} PO 8"
        await self.host.query("dmsetup", "create", block.overlay_name(device), "--table", table)

    def opened(self, disks: Sequence[Disk]) -> list[BlockDevice]:
        """Topmost first."""
        found, bases = [], self._notes("bases")
        for device in (device for disk in disks for device in disk.tree()):
            if note := bases.get(device.path):
                before = os.fsdecode(note.read_bytes()).split("\n")
                found += [layer for layer in block.layers_of(device) if layer.path not in before]
            elif device.path.startswith(f"/dev/mapper/{self.prefix}"):
                found += [device, *block.layers_of(device)]
        return block.topmost_first(found)

    async def release(self, disks: Sequence[Disk], sparing: Collection[str] = ()) -> list[str]:
        """Leaves all as it was found, except on the disks named. The result is what is in use."""
        kept = {d.path for disk in disks if disk.path in sparing for d in disk.tree()}
        busy = [
            layer.path
            for layer in self.opened(disks)
            if layer.path not in kept and not (await block.close_layer(self.host, layer)).ok
        ]
        devices = (device for disk in disks for device in disk.tree())
        kept |= {d.path for d in devices if any(inner.path in busy for inner in d.tree())}

        def done_with(kind: _Kind) -> list[tuple[str, Path]]:
            return [(path, note) for path, note in self._notes(kind).items() if path not in kept]

        for _, memory in done_with("overlays"):
            listing = ("losetup", "--noheadings", "--output=NAME", "--associated", memory)
            for loop in (await self.host.query(*listing)).split():
                await self.host.query("losetup", "--detach", loop)
            memory.unlink()
        for _, note in done_with("bases"):
            note.unlink()
        for path, note in done_with("frozen"):
            await self.host.attempt("blockdev", "--setrw", path)
            note.unlink()
        if self._rule.exists() and not self._notes("bases"):
            self._rule.unlink()
            await self.host.attempt("udevadm", "control", "--reload")
        return busy
