"""Giving a disk an entry in this machine's firmware."""

import contextlib
import re

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Failure
from zinstall.system import efi
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted


async def ensure_entry(
    system: Installation, disk: Disk, partition: BlockDevice, label: str, loader: str
) -> str:
    """The result is the entry's number. The boot order stays as it is."""
    host, guid = system.host, partition.partition_uuid or ""
    root = None if host.has_program("efibootmgr") else system.root
    folders = (loader.split("/")[2], "BOOT")
    if not efi.entries_on(host, guid, folders):
        async with contextlib.AsyncExitStack() as stack:
            if root:
                inside = system.outside(efi.VARIABLES)
                await stack.enter_async_context(mounted(host, efi.VARIABLES, inside, "--bind"))
            await host.query(
                *("efibootmgr", "--quiet", "--create-only", "--disk", disk.path),
                *("--part", re.findall(r"\d+", partition.path)[-1]),
                *("--label", label, "--loader", loader.replace("/", "\\")),
                root=root,
            )
    if not (entries := efi.entries_on(host, guid, folders)):
        raise Failure(
            f"The firmware kept no entry for {partition.path}. Choose it in its own menu."
        )
    return entries[0]
