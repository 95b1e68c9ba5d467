"""What lies between a firmware and one system's root: the set-up and the audit both take this."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from steps.boot.images import Needs
from steps.common.target import EFI_OPTIONS, Disks
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.layout import BootEnvironment, Layout
from zinstall.model.machine import Machine
from zinstall.planner.boot.menu import grub_uuid
from zinstall.planner.checks.encryption import unlocks_remotely
from zinstall.system import block
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted

_EFI_INSIDE = "/run/zinstall-efi"


class BootPool(NamedTuple):
    name: str
    guid: str
    alias: str
    """The name that it is imported under now."""
    members: Sequence[str]


@dataclass(frozen=True)
class BootChain:
    """The system's programs are run, so one under a folder needs its chroot's mounts."""

    system: Installation
    environment: BootEnvironment
    boot_pool: BootPool | None
    boot_uuid: str | None
    """What GRUB finds /boot by."""
    image_needs: Needs
    efi_name: str
    efi_partitions: Sequence[tuple[Disk, BlockDevice]]
    bios_disks: Sequence[Disk]
    efi_mounts: Mapping[str, str] = field(default_factory=dict)
    """Where this machine has EFI partitions mounted already, by their devices."""
    uses_grub: bool = True
    needs_shim: bool = False
    is_writable: bool = True
    checks_modules: bool = False
    follows_menu: bool = False
    """Then the kernel that counts is the first in GRUB's menu, which need not be the newest."""
    loader_versions: str | None = None
    """What each EFI partition's stamp has to say, if it has one."""
    has_own_layout: bool = False
    """Then GRUB lies under `efi_name`, and each disk has to start the system alone."""
    grub_path: str = ""
    """In such a layout: where GRUB has its own files in the boot pool."""
    is_new: bool = False
    """Then nobody has added to GRUB's menu, and all that is generated has to start the system."""

    @contextlib.asynccontextmanager
    async def efi_folder(self, partition: BlockDevice) -> AsyncIterator[str]:
        """Where this machine has the partition's files, for the length of the block."""
        if folder := self.efi_mounts.get(partition.path):
            yield folder
            return
        mode = [] if self.is_writable else ["--read-only"]
        folder = self.system.outside(_EFI_INSIDE)
        async with mounted(self.system.host, partition.path, folder, *mode, *EFI_OPTIONS):
            yield folder

    def on_efi(self, folder: str, name: str) -> list[Path]:
        """The system's files of this name under /EFI. The likeliest comes first."""
        pattern = f"EFI/{self.efi_name if self.has_own_layout else '*'}/{name}"
        found = self.system.host.path(folder).glob(pattern)
        return sorted(found, key=lambda path: path.parent.name != self.efi_name)


def own_chain(
    system: Installation, machine: Machine, layout: Layout, boot_guid: str, disks: Disks
) -> BootChain:
    """Of a system that zinstall has laid out, as far as it starts from these disks."""
    efi = [
        (disk, child)
        for plan, disk in disks.items()
        for child in disk.children
        if child.partition_uuid == plan.partition("efi").guid and "uefi" in layout.loaders
    ]
    name, members = layout.boot_pool.name, [plan.partition("bpool").path for plan in disks]
    volumes = (disk for disk in layout.disks if layout.luks)
    return BootChain(
        system=system,
        environment=layout.environment,
        boot_pool=BootPool(name, boot_guid, name, members),
        boot_uuid=grub_uuid(boot_guid),
        image_needs=Needs(
            tool=layout.initramfs,
            drivers={n for d in disks.values() for n in block.drivers_of(system.host, d.path)},
            volumes={d.luks_name: f"UUID={d.partition('rpool').guid}" for d in volumes},
            dropbear=layout.encrypted and unlocks_remotely(machine),
        ),
        efi_name=layout.efi_name,
        efi_partitions=efi,
        bios_disks=[d for p, d in disks.items() if "bios" in layout.loaders and p.owns_boot_code],
        needs_shim=bool(machine.secure_boot),
        checks_modules=machine.checks_modules,
        has_own_layout=True,
        grub_path=layout.grub_path,
    )
