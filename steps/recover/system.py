"""What the audit and the repair both need to know about how an opened system boots."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from steps.common.target import EFI_OPTIONS
from steps.recover.opened import Opened
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.machine import GRUB_PLATFORMS, Firmware
from zinstall.model.plan import LABEL_PREFIX
from zinstall.model.recovery import OpenPool, RecoveryJournal, pool_of
from zinstall.model.tables import FstabEntry, fstab_entries
from zinstall.planner.boot.menu import BootEnvironment, grub_uuid, menu_faults
from zinstall.planner.recovery.placements import efi_partitions, starts_this_machine
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.probe.layers import present_disks
from zinstall.probe.machine import probe_distribution
from zinstall.system import grub
from zinstall.system.chroot import chroot_mounts, hosts_resolver
from zinstall.system.installation import Installation
from zinstall.system.kernels import installed_kernels
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

BIOS_BOOT_TYPE = "21686148-6449-6e6f-744e-656564454649"
GRUB_MODULES = {kind: f"/usr/lib/grub/{platform}" for kind, platform in GRUB_PLATFORMS.items()}
_EFI_INSIDE = "/run/zinstall-efi"


@dataclass(frozen=True)
class RecoveredSystem:
    opened: Opened
    journal: RecoveryJournal
    disks: list[Disk]

    @property
    def system(self) -> Installation:
        return self.opened.system

    @property
    def tree(self) -> Tree:
        return self.system.tree

    @property
    def root(self) -> str:
        return self.journal.opening.root or ""

    @property
    def os_name(self) -> str:
        return probe_distribution(self.tree).os_name

    @property
    def efi_name(self) -> str:
        return grub.signed_folder(self.tree) or self.os_name

    @property
    def initramfs_tool(self) -> str:
        return "initramfs-tools" if self.tree.exists("/usr/sbin/mkinitramfs") else "dracut"

    @property
    def uses_grub(self) -> bool:
        """Proxmox has GRUB installed, and keeps its own copies of it."""
        is_proxmox = self.tree.exists("/etc/kernel/proxmox-boot-uuids")
        return self.tree.exists("/etc/default/grub") and bool(self.loaders) and not is_proxmox

    @property
    def loaders(self) -> list[Firmware]:
        return [kind for kind, folder in GRUB_MODULES.items() if self.tree.names(folder)]

    @property
    def boot_dataset(self) -> str | None:
        """The dataset that has the kernels, unless they are on a partition."""
        holder = self.journal.holder_of("/boot") or self.journal.holder_of("/")
        return holder.source if holder and holder.filesystem == "zfs" else None

    @property
    def boot_pool(self) -> OpenPool | None:
        name = pool_of(self.boot_dataset or "")
        return next((pool for pool in self.journal.opening.pools if pool.name == name), None)

    @property
    def boot_uuid(self) -> str | None:
        """What GRUB finds /boot by."""
        if pool := self.boot_pool:
            return grub_uuid(pool.guid)
        holder = self.journal.holder_of("/boot")
        devices = (device for disk in self.disks for device in disk.tree())
        return next((d.uuid for d in devices if holder and d.path == holder.source), None)

    def menu_faults(self, is_search_judged: bool = True) -> list[str]:
        """Those of the newest kernel's entries."""
        environment = BootEnvironment(self.root, self.boot_uuid if is_search_judged else None)
        newest = installed_kernels(self.tree)[-1].version
        return menu_faults(self.tree.read("/boot/grub/grub.cfg"), environment, [newest])

    @property
    def efi_entry(self) -> FstabEntry | None:
        entries = fstab_entries(self.tree.read("/etc/fstab"))
        return next((entry for entry in entries if entry.target in EFI_MOUNTS), None)

    @property
    def loader_disks(self) -> list[Disk]:
        return [disk for disk in self.disks if not starts_this_machine(disk)]

    @property
    def efi_partitions(self) -> list[tuple[Disk, BlockDevice]]:
        return efi_partitions(self.loader_disks) if "uefi" in self.loaders else []

    @property
    def bios_disks(self) -> list[Disk]:
        return [
            disk
            for disk in (self.loader_disks if "bios" in self.loaders else ())
            if (disk.logical_sector or 512) == 512
            and (
                disk.table == "dos"
                or any(part.partition_type == BIOS_BOOT_TYPE for part in disk.children)
            )
        ]

    @contextlib.asynccontextmanager
    async def efi_folder(self, partition: BlockDevice) -> AsyncIterator[tuple[str, Path]]:
        """The partition's files, by their name inside the system and outside."""
        if known := next((m for m in self.journal.mounted if m.source == partition.path), None):
            yield known.place, self.tree.path(known.place)
            return
        mode = [] if self.journal.opening.options.write else ["--read-only"]
        outside = self.system.outside(_EFI_INSIDE)
        async with mounted(self.system.host, partition.path, outside, *mode, *EFI_OPTIONS):
            yield _EFI_INSIDE, self.tree.path(_EFI_INSIDE)


def is_own(partition: BlockDevice) -> bool:
    return (partition.partition_label or "").startswith(LABEL_PREFIX)


@contextlib.asynccontextmanager
async def entered(system: Installation) -> AsyncIterator[None]:
    assert system.root
    async with chroot_mounts(system.host, system.root), hosts_resolver(system):
        yield


@contextlib.asynccontextmanager
async def examined(opened: Opened, journal: RecoveryJournal) -> AsyncIterator[RecoveredSystem]:
    """For the length of the block, the system's own programs can be run."""
    tree = opened.system.tree
    if not journal.opening.root:
        raise Refused("This pool holds no system, so it has no boot to repair.")
    if not tree.exists("/var/lib/dpkg/status"):
        raise Refused(
            "zinstall repairs the boot of Debian and its derivatives only. "
            "`zinstall recover shell` lets you use this system's own tools."
        )
    disks = opened.own_disks(await present_disks(opened.host))
    async with entered(opened.system):
        yield RecoveredSystem(opened, journal, disks)
