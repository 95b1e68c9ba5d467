"""A filesystem outside the one that shrinks, and a way for GRUB to it that avoids that one."""

import contextlib
import os
import uuid
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from steps.boot import custom_menu
from steps.common.target import EFI_OPTIONS
from steps.room import old_grub
from steps.room.shared_disk import partition_at, shared_disk
from steps.room.table import LINUX_TYPE, Table, change_table
from zinstall.model.command import command
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.model.machine import Machine, Mount
from zinstall.model.paths import GRUB_FOLDER, RUNTIME_FOLDER, relative, tidy
from zinstall.model.room import OldSwap, Shrink
from zinstall.model.sizes import KIB
from zinstall.planner.room.extents import rounded_down
from zinstall.planner.room.shrinking import BOOT_AREA_SIZE
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.system import block, gpt
from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

FOLDER = "zinstall-shrink"
_LENT = f"{RUNTIME_FOLDER}/lent"
_SECTOR = 512
_MARK = "# zinstall's shrink"


class Area(NamedTuple):
    folder: Path
    inside: str
    """The same folder, from the top of its filesystem."""
    uuid: str
    filesystem: str


def mount_of(machine: Machine, shrink: Shrink) -> Mount:
    places = EFI_MOUNTS if shrink.boot_area == "efi" else ("/boot", "/")
    if (mount := next(filter(None, map(machine.mount_at, places)), None)) is None:
        raise Refused("The EFI partition is no longer mounted. Mount it, then resume.")
    return mount


def _lent_guid(job: Job) -> str:
    return str(uuid.uuid5(uuid.UUID(job.disks[0].partition("efi").guid), FOLDER))


def _lent_device(job: Job) -> str:
    return f"/dev/disk/by-partuuid/{_lent_guid(job)}"


@contextlib.asynccontextmanager
async def opened(
    host: Host, machine: Machine, job: Job, shrink: Shrink
) -> AsyncIterator[Area | None]:
    """None if the swap partition lends nothing now."""
    if shrink.boot_area != "swap":
        mount = mount_of(machine, shrink)
        above = relative(GRUB_FOLDER, mount.target) if shrink.boot_area == "boot" else ""
        device = machine.devices_of(mount)[0][1]
        inside = tidy(f"{above}/{FOLDER}")
        yield Area(host.path(mount.target + inside), inside, device.uuid or "", mount.filesystem)
        return
    found = await block.signature(host, device_path := _lent_device(job))
    if found.get("TYPE") != "vfat":
        yield None
        return
    async with mounted(host, device_path, _LENT, *EFI_OPTIONS):
        yield Area(host.path(_LENT) / FOLDER, f"/{FOLDER}", found["UUID"], "vfat")


async def borrow_from_swap(host: Host, job: Job, swap: OldSwap) -> None:
    start = rounded_down(swap.place.end) - BOOT_AREA_SIZE
    lent = gpt.Entry(LINUX_TYPE, _lent_guid(job), start, BOOT_AREA_SIZE, gpt.entry_name(FOLDER))
    number = max(partition.number for partition in job.disks[0].partitions) + 1

    def edit(table: Table) -> None:
        table.resize(swap.place, start - swap.place.start)
        table.put(number, lent)

    async with _swap_off(host, job, swap) as part:
        await _make_swap(host, swap, part, start - swap.place.start)
        await change_table(host, await shared_disk(host, job), edit)
    await host.runner.run(command("wipefs", "--all", _lent_device(job)))
    await host.runner.run(command("mkfs.vfat", _lent_device(job)))
    await block.settle(host)


async def return_to_swap(host: Host, job: Job, swap: OldSwap) -> None:
    def edit(table: Table) -> None:
        table.drop(_lent_guid(job))
        table.resize(swap.place, swap.place.size)

    if host.path(_lent_device(job)).exists():
        await host.runner.run(command("wipefs", "--all", _lent_device(job)))
    async with _swap_off(host, job, swap) as part:
        await change_table(host, await shared_disk(host, job), edit)
        await _make_swap(host, swap, part, swap.place.size)


@contextlib.asynccontextmanager
async def _swap_off(host: Host, job: Job, swap: OldSwap) -> AsyncIterator[BlockDevice]:
    part = partition_at(await shared_disk(host, job), swap.place)
    if part.uuid not in (swap.uuid, None):
        raise Refused(f"{part.path} is no longer the swap partition that it was.")
    if "[SWAP]" in part.mountpoints:
        await host.runner.run(command("swapoff", part.path))
    yield part
    await block.settle(host)
    await host.attempt("swapon", "--all")


async def _make_swap(host: Host, swap: OldSwap, part: BlockDevice, size: int) -> None:
    names = (f"--uuid={swap.uuid}", *[f"--label={swap.label}"] * bool(swap.label))
    await host.runner.run(command("mkswap", *names, part.path, size // KIB))


def stub_of(host: Host, machine: Machine, shrink: Shrink) -> Path:
    """The first thing that Debian's signed GRUB reads."""
    name = (machine.boot_setup and machine.boot_setup.signed_folder) or machine.distribution.os_name
    return host.path(f"{mount_of(machine, shrink).target}/EFI/{name}/grub.cfg")


def _from_stub(area_uuid: str) -> bytes:
    menu = f"($zinstall_area)/{FOLDER}/grub.cfg"
    return f"search.fs_uuid {area_uuid} zinstall_area; {_sourcing(menu)}".encode()


def _sourcing(path: str) -> str:
    return f'if [ -f "{path}" ]; then source "{path}"; fi {_MARK}\n'


_FROM_MENU = _sourcing(f"$prefix/{FOLDER}/grub.cfg")


def check_stub(stub: Path) -> None:
    if not stub.is_file() or len(_own_lines(stub) + _from_stub("0000-0000")) > _SECTOR:
        raise Refused(
            f"To finish a shrink after a power cut, GRUB has to read {stub} first, as Debian's "
            "signed one does. Install grub-efi-amd64-signed and shim-signed, run `grub-install`, "
            "and resume."
        )


def _own_lines(stub: Path) -> bytes:
    lines = stub.read_bytes().rstrip(b"\n\0").split(b"\n")
    return b"".join(line + b"\n" for line in lines if _MARK.encode() not in line)


def _rewrite_stub(stub: Path, text: bytes) -> None:
    """FAT cannot replace a file safely, but one sector is written whole or not at all."""
    with stub.open("r+b", buffering=0) as file:
        for content in (file.read(_SECTOR), text):
            os.pwrite(file.fileno(), content.ljust(_SECTOR, b"\n"), 0)
            os.fsync(file.fileno())
        file.truncate(len(text))
        os.fsync(file.fileno())


async def lead_grub_there(
    host: Host, machine: Machine, job: Job, shrink: Shrink, area: Area
) -> None:
    if shrink.boot_area == "boot":
        custom_menu.add_line(Tree(host.root), _FROM_MENU)
    elif machine.firmware == "bios":
        await old_grub.start_menu_on(host, await shared_disk(host, job), area.uuid, area.inside)
    else:
        check_stub(stub := stub_of(host, machine, shrink))
        _rewrite_stub(stub, _from_stub(area.uuid) + _own_lines(stub))


async def lead_grub_back(host: Host, machine: Machine, job: Job, shrink: Shrink) -> None:
    if shrink.boot_area == "boot":
        custom_menu.remove_line(Tree(host.root), _FROM_MENU)
    elif machine.firmware == "bios":
        await old_grub.start_old_menu(host, await shared_disk(host, job))
    elif (stub := stub_of(host, machine, shrink)).is_file() and _MARK.encode() in stub.read_bytes():
        _rewrite_stub(stub, _own_lines(stub))
