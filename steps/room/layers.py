"""Resizing a mounted filesystem and what lies under it. Each part is safe to repeat."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import SecretStr

from steps.room.shared_disk import partition_at, shared_disk
from steps.room.table import change_table, read_table
from zinstall.model.command import Command, command
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Failure, Refused, SourceLocked
from zinstall.model.job import Job
from zinstall.model.room import Shrink, ShrunkVolume
from zinstall.model.sizes import KIB
from zinstall.model.tables import crypttab_entries
from zinstall.system import block, luks
from zinstall.system.host import Host


@dataclass(frozen=True)
class Stack:
    host: Host
    job: Job
    shrink: Shrink
    passphrases: Sequence[SecretStr]

    async def devices(self) -> list[BlockDevice]:
        """From the partition up to the one that has the filesystem."""
        part = partition_at(await shared_disk(self.host, self.job), self.shrink.partition)
        found = [d for d in part.tree() if any(i.uuid == self.shrink.uuid for i in d.tree())]
        if not found:
            raise Refused(
                f"The filesystem of {self.shrink.mount} is not on {part.path}. If its shrink was "
                "cut short, reboot without choosing an entry, and do not repair it."
            )
        return found

    async def filesystem_size(self) -> int:
        device = (await self.devices())[-1]
        if self.shrink.filesystem == "btrfs":
            return (await self._btrfs_member())[1]
        if self.shrink.filesystem != "ext4":
            return self.shrink.size.before
        listing = await self.host.query("dumpe2fs", "-h", device.path)
        facts = dict(re.findall(r"(?m)^Block (count|size): +(\d+)", listing))
        return int(facts["count"]) * int(facts["size"])

    async def _btrfs_member(self) -> tuple[str, int]:
        listing = await self.host.query("btrfs", "filesystem", "show", "--raw", self.shrink.mount)
        members = re.findall(r"devid +(\d+) size (\d+)", listing)
        if len(members) != 1:
            raise Refused(f"The btrfs on {self.shrink.mount} has gained a device since the plan.")
        return members[0][0], int(members[0][1])

    async def resize_btrfs(self, size: int) -> None:
        member, _ = await self._btrfs_member()
        await self._run(_resizing_btrfs(self.shrink, member, size))
        await self.host.query("btrfs", "filesystem", "sync", self.shrink.mount)

    async def shrink_what_is_beneath(self) -> None:
        """From the top down, so that each layer always holds the one above it."""
        shrink = self.shrink
        if volume := shrink.volume:
            await self._finish_move(volume)
        devices = await self.devices()
        if await self.filesystem_size() > shrink.size.after:
            raise Failure(f"The filesystem of {shrink.mount} has grown again. Resume once more.")
        if volume:
            if devices[-1].size > shrink.size.after:
                await self._reduce_volume(volume)
            await self._clear_the_end(devices[-2].path, volume.physical.after)
            await self._run(_resizing_physical(devices[-2].path, volume.physical.after))
        await self._resize_luks(shrink.partition_size)
        await self._resize_partition(shrink.partition_size)

    async def grow_back(self) -> None:
        shrink = self.shrink
        # By the table, since a kill can leave the kernel with the size from before.
        entry = read_table(self.host, await shared_disk(self.host, self.job)).at(shrink.partition)
        size = max(entry.size if entry else 0, shrink.partition.size)
        await self._resize_partition(size)
        await self._resize_luks(size)
        if volume := shrink.volume:
            await self._finish_move(volume)
        devices = await self.devices()
        if volume:
            await self._run(command("lvm", "pvresize", "--yes", devices[-2].path))
            if devices[-1].size < shrink.size.before:
                wanted = (f"--size={shrink.size.before}b", f"{volume.group}/{volume.name}")
                await self._run(command("lvm", "lvextend", *wanted))
        if shrink.size.after < shrink.size.before:
            if shrink.filesystem == "btrfs":
                await self._run(command("btrfs", "filesystem", "resize", "max", shrink.mount))
            else:
                # While it is mounted, ext4 grows through its journal.
                await self._run(command("resize2fs", devices[-1].path))

    async def _run(self, each: Command) -> None:
        await self.host.runner.run(each)
        await block.settle(self.host)

    async def _finish_move(self, volume: ShrunkVolume) -> None:
        """One that was cut short. Without arguments, pvmove takes that up again."""
        if "[pvmove" in await self.host.query("lvm", "lvs", "--all", "-o", "name", volume.group):
            await self._run(command("lvm", "pvmove", "--interval=1"))

    async def _reduce_volume(self, volume: ShrunkVolume) -> None:
        # A recent LVM refuses a btrfs, whose size it cannot tell.
        judges = "--fs " in await self.host.query("lvm", "lvreduce", "--help")
        is_ignored = judges and self.shrink.filesystem == "btrfs"
        await self._run(_reducing(volume, self.shrink.size.after, *["--fs=ignore"] * is_ignored))

    async def _clear_the_end(self, device: str, size: int) -> None:
        report = await self.host.query(
            *("lvm", "pvs", "--segments", "--units=b", "--nosuffix", "--reportformat=json"),
            *("--options=pe_start,vg_extent_size,pvseg_start,pvseg_size,lv_name", device),
        )
        rows = [
            row for each in json.loads(report)["report"] for rows in each.values() for row in rows
        ]
        kept = (size - int(rows[0]["pe_start"])) // int(rows[0]["vg_extent_size"])
        for row in (row for row in rows if row["lv_name"]):
            first, count = int(row["pvseg_start"]), int(row["pvseg_size"])
            if first + count > kept:
                stretch = f"{device}:{max(first, kept)}-{first + count - 1}"
                await self._run(_moving(stretch, f"{device}:0-{kept - 1}"))

    async def _resize_luks(self, partition_size: int) -> None:
        size = partition_size - self.shrink.luks_header
        for volume in await self.devices():
            if volume.kind == "crypt" and volume.size != size:
                name = volume.path.removeprefix("/dev/mapper/")
                if not await self._try_keys(name, _resizing_luks(name, size // 512)):
                    raise SourceLocked(
                        f"{name} is resized only with its passphrase, and none that was given fits."
                    )

    async def _try_keys(self, name: str, resizing: Command) -> bool:
        entries = crypttab_entries(self.host.read("/etc/crypttab"))
        files = (entry.key_file for entry in entries if entry.name == name and entry.key_file)
        for path in (path for path in files if self.host.path(path).is_file()):
            if (await self.host.attempt(*resizing.argv, f"--key-file={path}")).ok:
                return True
        # LUKS 1 asks for none.
        return await luks.try_keys(
            self.host, resizing, [*map(luks.as_typed, self.passphrases), b"\n"]
        )

    async def _resize_partition(self, size: int) -> None:
        disk = await shared_disk(self.host, self.job)
        await change_table(self.host, disk, lambda table: table.resize(self.shrink.partition, size))


def _resizing_btrfs(shrink: Shrink, member: str, size: int) -> Command:
    return command("btrfs", "filesystem", "resize", f"{member}:{size // KIB}K", shrink.mount)


def _reducing(volume: ShrunkVolume, size: int, *options: str) -> Command:
    name = f"{volume.group}/{volume.name}"
    return command("lvm", "lvreduce", "--yes", "--force", *options, f"--size={size}b", name)


def _moving(stretch: str, to: str) -> Command:
    return command("lvm", "pvmove", "--alloc=anywhere", "--interval=1", stretch, to)


def _resizing_physical(device: str, size: int) -> Command:
    return command("lvm", "pvresize", "--yes", f"--setphysicalvolumesize={size}b", device)


def _resizing_luks(name: str, sectors: int) -> Command:
    return command("cryptsetup", "resize", f"--size={sectors}", name)


def shrinking_commands(shrink: Shrink) -> Iterator[Command]:
    """What `resize_btrfs` and `shrink_what_is_beneath` run."""
    is_reduced = shrink.size.after < shrink.size.before
    if shrink.filesystem == "btrfs" and is_reduced:
        yield _resizing_btrfs(shrink, "MEMBER", shrink.size.after)
    if volume := shrink.volume:
        yield from [_reducing(volume, shrink.size.after)] * is_reduced
        yield _moving("DEVICE:ITS_END", "DEVICE:THE_REST")
        yield _resizing_physical("DEVICE", volume.physical.after)
    if shrink.luks_header:
        yield _resizing_luks("VOLUME", (shrink.partition_size - shrink.luks_header) // 512)
