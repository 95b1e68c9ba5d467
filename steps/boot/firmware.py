"""Giving a disk an entry in this machine's firmware."""

import contextlib
import re

from steps.boot.chain import BootChain
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Failure
from zinstall.planner import commands
from zinstall.system import efi
from zinstall.system.mounts import mounted


class NoEntry(Failure):
    def __init__(self, partition: BlockDevice, cause: str) -> None:
        super().__init__(
            f"The firmware got no entry for {partition.path}: {cause}. Choose it in its own menu."
        )
        self.cause = cause


async def ensure_entry(chain: BootChain, disk: Disk, partition: BlockDevice, label: str) -> str:
    """The result is the entry's number. The boot order stays as it is."""
    system, host, guid = chain.system, chain.system.host, partition.partition_uuid or ""
    if present := efi.entries_on(host, guid, (chain.efi_name, "BOOT")):
        return present[0]
    loader = await _loader_on(chain, partition)
    folders, complaint = (loader.split("/")[2], "BOOT"), ""
    if not efi.entries_on(host, guid, folders):
        # The system's own, since a rescue system or an old one may have none.
        root = system.root if system.tree.exists("/usr/bin/efibootmgr") else None
        if root is None and not host.has_program("efibootmgr"):
            raise NoEntry(partition, "efibootmgr is not installed")
        number = int(re.findall(r"\d+", partition.path)[-1])
        async with contextlib.AsyncExitStack() as stack:
            if root:
                inside = system.outside(efi.VARIABLES)
                bound = mounted(host, efi.VARIABLES, inside, "--bind", "--make-slave")
                await stack.enter_async_context(bound)
            create = commands.create_firmware_entry(disk.path, number, label, loader, root)
            complaint = (await host.runner.run(create, ok=None)).err.strip()
    if not (entries := efi.entries_on(host, guid, folders)):
        raise NoEntry(partition, complaint or "it did not keep it")
    return entries[0]


async def _loader_on(chain: BootChain, partition: BlockDevice) -> str:
    async with chain.efi_folder(partition) as folder:
        found = [*chain.on_efi(folder, "shimx64.efi"), *chain.on_efi(folder, "grubx64.efi")]
    if not found:
        raise NoEntry(partition, "it has no boot loader")
    own = max(found, key=lambda path: path.parent.name == chain.efi_name)
    return f"/EFI/{own.parent.name}/{own.name}"
