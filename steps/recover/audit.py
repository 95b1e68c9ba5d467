"""Audits a recovered system's boot chain, and whether its pools fit it and this machine."""

import time
from collections.abc import AsyncIterator, Iterator

from steps.boot.audit import audit as audit_chain
from steps.boot.audit import beyond_repair
from steps.boot.pool_files import MOUNT_CACHES
from steps.recover.system import RecoveredSystem
from zinstall.model.backup import BEGUN, COMPLETE
from zinstall.model.recovery import Fault
from zinstall.model.text import some_of
from zinstall.planner.boot.boot_modes import HELD
from zinstall.planner.recovery import boot
from zinstall.system import efi, zfs
from zinstall.system.kernels import installed_kernels


async def audit(recovered: RecoveredSystem) -> list[Fault]:
    if any(dataset.is_replica for dataset in await recovered.opened.datasets()):
        return [await _backup_fault(recovered)]
    tree, chain = recovered.tree, recovered.chain
    faults = [*boot.host_id_faults(zfs.stored_host_id(tree), recovered.journal.opening.pools)]
    if not installed_kernels(tree):
        return [*faults, *await audit_chain(chain)]
    faults += [fault async for fault in _cache_faults(recovered)]
    faults += await audit_chain(chain)
    if tree.exists(HELD):
        message = "GRUB passes this system over, since another one is taken to be in use."
        faults.append(Fault(part="grub", message=message, remedy="Have it start this one."))
    if chain.uses_grub:
        faults += [*_disk_faults(recovered), *_firmware_faults(recovered)]
    return faults


async def _backup_fault(recovered: RecoveredSystem) -> Fault:
    host, top = recovered.system.host, recovered.journal.opening.pools[0].alias
    begun, complete = [await zfs.dataset_property(host, top, name) for name in (BEGUN, COMPLETE)]
    if not complete.isdigit():
        message = "This is a backup disk whose first backup never finished."
        return beyond_repair("backup", message, "Its files can be read, but it cannot boot.")
    made = time.strftime("%Y-%m-%d %H:%M", time.localtime(int(complete)))
    mixed = " A later one was cut short, so some datasets may be newer." * (begun != complete)
    return Fault(
        part="backup",
        message=f"This is a backup from {made}, which is not set up to boot.{mixed}",
        remedy="Make it a system of its own. The disk then takes no further backups.",
    )


def pool_cache_is_wrong(recovered: RecoveredSystem) -> bool:
    cache = zfs.pool_cache(recovered.tree)
    return boot.pool_cache_is_wrong(cache, zfs.cached_pools(cache), recovered.journal.opening.pools)


async def _cache_faults(recovered: RecoveredSystem) -> AsyncIterator[Fault]:
    if pool_cache_is_wrong(recovered):
        yield Fault(
            part="cache",
            message="zpool.cache is damaged, or describes another pool of the same name.",
            remedy="Set it aside, and build the initramfs. Import any data pools once by hand.",
        )
    datasets = await recovered.opened.datasets()
    for pool in recovered.journal.opening.pools:
        if stale := boot.stale_mounts(recovered.tree.read(f"{MOUNT_CACHES}/{pool.name}"), datasets):
            message = f"zfs-list.cache is wrong about {some_of(stale)}."
            yield Fault(part="cache", message=message, remedy="Write it anew.")


def _disk_faults(recovered: RecoveredSystem) -> Iterator[Fault]:
    if not recovered.loader_disks:
        message = "The pool shares its disk with the running system, whose GRUB is left alone."
        yield beyond_repair("grub", message, "To have that checked, start a rescue system.")
    elif not recovered.efi_partitions and not recovered.bios_disks:
        message = "None of the pool's disks has a partition that its GRUB could start from."
        yield beyond_repair("grub", message, "If it starts from another disk, all is well.")


def _firmware_faults(recovered: RecoveredSystem) -> Iterator[Fault]:
    host = recovered.system.host
    if not recovered.journal.boots_here:
        return
    if efi.firmware_bits(host) == 32:
        message = "This machine's UEFI is 32-bit, for which zinstall sets up no GRUB."
        yield beyond_repair("firmware", message, "Install grub-efi-ia32 from `recover shell`.")
        return
    if not efi.is_in_use(host):
        if not recovered.bios_disks:
            message = "This machine was started by BIOS, and the system has no GRUB for that."
            advice = "Switch the firmware to UEFI, or install grub-pc-bin from `recover shell`."
            yield beyond_repair("firmware", message, advice)
    elif not recovered.efi_partitions:
        message = "This machine was started by UEFI, and the system has no GRUB for that."
        advice = "Install grub-efi-amd64-bin from `recover shell`. It needs an EFI partition."
        yield beyond_repair("firmware", message, advice)
    for _, partition in recovered.efi_partitions if efi.is_in_use(host) else ():
        if not efi.entries_on(host, partition.partition_uuid or ""):
            message = f"This machine's firmware has no entry for {partition.path}."
            yield Fault(part="firmware", message=message, remedy="Add one, first in its order.")
