"""What the audit and the repair both need to know about how an opened system boots."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from steps.boot.chain import BootChain, BootPool
from steps.boot.images import Needs
from steps.boot.kernels import initramfs_tool
from steps.recover.opened import Opened
from zinstall.model.command import command
from zinstall.model.disk import BIOS_BOOT_TYPE, BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.layout import BootEnvironment
from zinstall.model.machine import GRUB_PLATFORMS, Firmware
from zinstall.model.recovery import OpenPool, RecoveryJournal, pool_of
from zinstall.model.tables import FstabEntry, crypttab_entries, fstab_entries
from zinstall.planner.boot.guards import LOADER_HOOK
from zinstall.planner.boot.menu import grub_uuid
from zinstall.planner.recovery.placements import efi_partitions, starts_this_machine
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.probe.layers import present_disks
from zinstall.probe.machine import probe_distribution
from zinstall.probe.pools import members_of
from zinstall.system import block, grub
from zinstall.system.chroot import chroot_mounts, hosts_resolver
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

GRUB_MODULES = {kind: f"/usr/lib/grub/{platform}" for kind, platform in GRUB_PLATFORMS.items()}
# Whatever the next motherboard is, its disks are most likely behind one of these.
_COMMON_DRIVERS = {"ahci", "nvme"}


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
        return initramfs_tool(self.tree)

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
    def environment(self) -> BootEnvironment:
        return BootEnvironment(self.root, self.boot_dataset)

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

    @property
    def chain(self) -> BootChain:
        boot_pool = None
        if pool := self.boot_pool:
            members = [device.path for _, device in members_of(self.disks, pool.guid)]
            boot_pool = BootPool(pool.name, pool.guid, pool.alias, members)
        return BootChain(
            system=self.system,
            environment=self.environment,
            boot_pool=boot_pool,
            boot_uuid=self.boot_uuid,
            image_needs=self._image_needs,
            efi_name=self.efi_name,
            efi_partitions=self.efi_partitions,
            bios_disks=self.bios_disks,
            efi_mounts={m.source: self._resolved(m.place) for m in self.journal.mounted},
            uses_grub=self.uses_grub,
            is_writable=self.journal.opening.options.write,
        )

    def _resolved(self, place: str) -> str:
        """The system's links must not lead onto this machine."""
        return f"/{self.tree.path(place).relative_to(self.system.host.root)}"

    @property
    def _image_needs(self) -> Needs:
        drivers = set(_COMMON_DRIVERS)
        for disk in self.disks if self.journal.boots_here else ():
            drivers |= block.drivers_of(self.system.host, disk.path)
        early = {"initramfs", "x-initrd.attach"}
        entries = crypttab_entries(self.tree.read("/etc/crypttab"))
        volumes = dict.fromkeys(entry.name for entry in entries if early & {*entry.options})
        return Needs(self.initramfs_tool, drivers, volumes)


@contextlib.asynccontextmanager
async def entered(system: Installation) -> AsyncIterator[None]:
    assert system.root
    async with chroot_mounts(system.host, system.root), hosts_resolver(system):
        yield


@contextlib.asynccontextmanager
async def loader_hook_off(opened: Opened) -> AsyncIterator[None]:
    """For dpkg. The hook that 0.1.0 wrote finds its disks by a pool's name, which can be ours."""
    host, tree = opened.host, opened.system.tree
    async with contextlib.AsyncExitStack() as stack:
        if tree.exists(LOADER_HOOK) and any(p.alias != p.name for p in opened.opening.pools):
            place = f"/{tree.path(LOADER_HOOK).relative_to(host.root)}"
            await host.runner.run(command("mount", "--bind", "/dev/null", place))
            stack.push_async_callback(host.runner.run, command("umount", "--recursive", place))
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
