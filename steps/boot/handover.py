"""The marks on the new disks that say which of the two systems is in use."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Literal

from steps.common.target import EFI_OPTIONS
from zinstall.model.layout import Layout
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.switch import SwitchStage
from zinstall.planner.boot import boot_modes
from zinstall.system import efi
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.mounts import mounted


@contextlib.asynccontextmanager
async def efi_folders(host: Host, layout: Layout) -> AsyncIterator[list[str]]:
    """Of the disks that are attached, whether or not the system has mounted them too."""
    async with contextlib.AsyncExitStack() as stack:
        folders = []
        for number, device in enumerate(disk.partition("efi").path for disk in layout.disks):
            if host.path(device).exists():
                folders.append(f"{RUNTIME_FOLDER}/marks-{number}")
                await stack.enter_async_context(mounted(host, device, folders[-1], *EFI_OPTIONS))
        yield folders


def write_mark(host: Host, folders: Iterable[str], name: str, content: bytes) -> None:
    for path in (host.path(folder + name) for folder in folders):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, content)


def mark_stage(host: Host, folders: Iterable[str], stage: SwitchStage, cause: str = "") -> None:
    text = f"{stage}\n{cause}"
    write_mark(host, folders, boot_modes.SWITCH_STAGE, text.encode(errors="replace"))


def hand_over(
    host: Host, folders: Iterable[str], guid: str, when: Literal["once", "trial", "always"]
) -> None:
    """Under a BIOS. `guid` is the boot pool's."""
    block = boot_modes.environment_block(zinstall_start=when)
    write_mark(host, folders, boot_modes.handover_flag(guid), block)


def mark_committed(host: Host, folders: Sequence[str], guid: str) -> None:
    if not efi.is_in_use(host):
        hand_over(host, folders, guid, "always")
    mark_stage(host, folders, "committed")


def cancel_trial(host: Host, layout: Layout) -> None:
    for disk in layout.disks:
        efi.cancel_boot_next(host, disk.partition("efi").guid)


async def withdraw(host: Host, layout: Layout, folders: Iterable[str], guid: str) -> None:
    """Has the old system start by default."""
    if efi.is_in_use(host):
        guids = [disk.partition("efi").guid for disk in layout.disks]
        own = [n for each in guids for n in efi.entries_on(host, each, layout.loader_folders)]
        if not set(own).isdisjoint(efi.boot_order(host)):
            efi.put_last(host, own)
        cancel_trial(host, layout)
    marks = (boot_modes.handover_flag(guid), boot_modes.TRIAL_FLAG, boot_modes.SWITCH_STAGE)
    for folder in folders:
        for name in marks:
            host.path(folder + name).unlink(missing_ok=True)
        await host.query("sync", "--file-system", folder)
