"""Follows a recovered system's boot chain, and says for each fault what a repair would do."""

import time
from collections.abc import AsyncIterator

from steps.boot.images import Needs, image_faults
from steps.boot.loaders import REMOVABLE_LOADER, has_boot_code
from steps.boot.pool_files import MOUNT_CACHES
from steps.recover.system import RecoveredSystem
from zinstall.model import zfs_commands
from zinstall.model.backup import BEGUN, COMPLETE
from zinstall.model.command import command
from zinstall.model.disk import BlockDevice
from zinstall.model.recovery import Fault, OpenPool, Part
from zinstall.model.tables import crypttab_entries
from zinstall.model.text import some_of
from zinstall.planner.recovery import boot
from zinstall.probe.pools import members_of
from zinstall.system import block, efi, zfs
from zinstall.system.kernels import installed_kernels

ZFS_HOOKS = {
    "initramfs-tools": ("zfs-initramfs", "/usr/share/initramfs-tools/hooks/zfs"),
    "dracut": ("zfs-dracut", "/usr/lib/dracut/modules.d/90zfs"),
}
# Whatever the next motherboard is, its disks are most likely behind one of these.
_COMMON_DRIVERS = {"ahci", "nvme"}
_FORMAT = "Format it, which destroys whatever is left on it, of any other system too."
_REINSTALL = "Install GRUB on it again."


async def audit(recovered: RecoveredSystem) -> list[Fault]:
    if any(dataset.is_replica for dataset in await recovered.opened.datasets()):
        return [await _backup_fault(recovered)]
    tree, kernels = recovered.tree, installed_kernels(recovered.tree)
    faults = [*boot.host_id_faults(zfs.stored_host_id(tree), recovered.journal.opening.pools)]
    if not kernels:
        advice = "Mount its boot pool with --boot-pool, or install a kernel from `recover shell`."
        return [*faults, _beyond_repair("initramfs", "There is no kernel in /boot.", advice)]
    faults += [fault async for fault in _cache_faults(recovered)]
    faults += [fault async for fault in _initramfs_faults(recovered)]
    if recovered.uses_grub:
        faults += [
            Fault(part="grub", message=message, remedy="Write it anew.")
            for message in recovered.menu_faults()
        ]
        faults += [fault async for fault in _loader_faults(recovered)]
        faults += [fault async for fault in _reading_faults(recovered, kernels[-1].version)]
        faults += [fault async for fault in _firmware_faults(recovered)]
    return faults


async def _backup_fault(recovered: RecoveredSystem) -> Fault:
    host, top = recovered.system.host, recovered.journal.opening.pools[0].alias
    begun, complete = [await zfs.dataset_property(host, top, name) for name in (BEGUN, COMPLETE)]
    if not complete.isdigit():
        message = "This is a backup disk whose first backup never finished."
        return _beyond_repair("backup", message, "Its files can be read, but it cannot boot.")
    made = time.strftime("%Y-%m-%d %H:%M", time.localtime(int(complete)))
    mixed = " A later one was cut short, so some datasets may be newer." * (begun != complete)
    return Fault(
        part="backup",
        message=f"This is a backup from {made}, which is not set up to boot.{mixed}",
        remedy="Make it a system of its own. The disk then takes no further backups.",
    )


def _beyond_repair(part: Part, message: str, advice: str) -> Fault:
    return Fault(part=part, message=message, remedy=advice, repairable=False)


def pool_cache_is_wrong(recovered: RecoveredSystem) -> bool:
    cache = zfs.pool_cache(recovered.tree)
    return boot.pool_cache_is_wrong(cache, zfs.cached_pools(cache), recovered.journal.opening.pools)


def unimported_boot_pool(recovered: RecoveredSystem) -> OpenPool | None:
    tree, pool, units = recovered.tree, recovered.boot_pool, "/etc/systemd/system"
    if pool is None or pool == recovered.journal.opening.pools[0]:
        return None
    cache = zfs.pool_cache(tree)
    wanted = (f"{units}/{name}" for name in tree.names(units) if name.endswith(".wants"))
    enabled = [f"{folder}/{name}" for folder in wanted for name in tree.names(folder)]
    texts = [tree.read(path) for path in enabled if tree.path(path).is_file()]
    is_imported = (
        pool.guid in (cached.guid for cached in zfs.cached_pools(cache))
        or (not cache and any(path.endswith("/zfs-import-scan.service") for path in enabled))
        or any(
            "zpool import" in text and {pool.guid, pool.name} & set(text.split()) for text in texts
        )
    )
    return None if is_imported else pool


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
    if pool_left := unimported_boot_pool(recovered):
        message = f"Nothing imports {pool_left.name} at boot, so /boot stays empty."
        yield Fault(part="cache", message=message, remedy="Add a unit that does.")


async def _initramfs_faults(recovered: RecoveredSystem) -> AsyncIterator[Fault]:
    tree, host, tool = recovered.tree, recovered.system.host, recovered.initramfs_tool
    package, hook = ZFS_HOOKS[tool]
    if not tree.exists(hook):
        remedy = "Install it, which needs the network."
        yield Fault(part="initramfs", message=f"{package} is not installed.", remedy=remedy)
    if not (newest := installed_kernels(tree)[-1]).has_zfs:
        message = f"The newest kernel, {newest.version}, has no ZFS module."
        yield Fault(part="initramfs", message=message, remedy="Compile it with DKMS.")
    drivers = set(_COMMON_DRIVERS)
    for disk in recovered.disks if recovered.journal.boots_here else ():
        drivers |= block.drivers_of(host, disk.path)
    early = {"initramfs", "x-initrd.attach"}
    entries = crypttab_entries(tree.read("/etc/crypttab"))
    volumes = dict.fromkeys(entry.name for entry in entries if early & {*entry.options})
    for message in await image_faults(recovered.system, Needs(tool, drivers, volumes)):
        yield Fault(part="initramfs", message=message, remedy="Build it again.")


async def efi_trouble(recovered: RecoveredSystem, partition: BlockDevice) -> str | None:
    """Completes "the EFI partition ..."."""
    if partition.filesystem != "vfat":
        return "has no filesystem" if not partition.filesystem else None
    async with recovered.efi_folder(partition) as (_, folder):
        if not list(folder.glob("EFI/*/grubx64.efi")):
            return "has no GRUB"
        if not (folder / REMOVABLE_LOADER).exists():
            return "lacks the loader that a firmware starts when it has no entry for the disk"
        stubs = "".join(path.read_text(errors="replace") for path in folder.glob("EFI/*/grub.cfg"))
        is_astray = "search.fs_uuid" in stubs and (recovered.boot_uuid or "") not in stubs
    return "has a GRUB that looks for another /boot" if is_astray else None


async def _loader_faults(recovered: RecoveredSystem) -> AsyncIterator[Fault]:
    for _, partition in recovered.efi_partitions:
        if trouble := await efi_trouble(recovered, partition):
            remedy = _REINSTALL if partition.filesystem else f"{_FORMAT} {_REINSTALL}"
            message = f"The EFI partition {partition.path} {trouble}."
            yield Fault(part="grub", message=message, remedy=remedy)
    for disk in recovered.bios_disks:
        if not has_boot_code(recovered.system.host, disk):
            message = f"{disk.path} has no GRUB for BIOS."
            yield Fault(part="grub", message=message, remedy=_REINSTALL)
    if not recovered.loader_disks:
        message = "The pool shares its disk with the running system, whose GRUB is left alone."
        yield _beyond_repair("grub", message, "To have that checked, start a rescue system.")
    elif not recovered.efi_partitions and not recovered.bios_disks:
        message = "None of the pool's disks has a partition that its GRUB could start from."
        yield _beyond_repair("grub", message, "If it starts from another disk, all is well.")


async def _reading_faults(recovered: RecoveredSystem, kernel: str) -> AsyncIterator[Fault]:
    host, pool, dataset = recovered.system.host, recovered.boot_pool, recovered.boot_dataset
    if not pool or not dataset or not recovered.tree.exists("/usr/bin/grub-fstest"):
        return
    members = [device.path for _, device in members_of(recovered.disks, pool.guid)]
    if recovered.journal.opening.options.write:
        await host.query(*zfs_commands.sync(pool.alias).argv)
    await host.query("blockdev", "--flushbufs", *members)
    name, inside = f"/vmlinuz-{kernel}", "/boot" * (dataset == recovered.root)
    paths = (f"/{dataset.partition('/')[2]}@{inside}{name}", f"/boot{name}")
    # Given several disks, it would look for an md array on them.
    disks = ("--root=loop0", f"--diskcount={len(members)}", *members)
    compare = ("grub-fstest", *disks, "cmp", *paths)
    result = await host.runner.run(command(*compare, root=recovered.system.root), ok=None)
    if not result.ok:
        yield _beyond_repair(
            "grub",
            f"GRUB cannot read the kernel from {pool.name}: {result.err.strip()}",
            "The pool may have been upgraded beyond GRUB. Install a newer GRUB. Making the pool "
            "anew also helps, but destroys all that is in it, snapshots too: copy that off first.",
        )


async def _firmware_faults(recovered: RecoveredSystem) -> AsyncIterator[Fault]:
    host = recovered.system.host
    if not recovered.journal.boots_here:
        return
    if efi.firmware_bits(host) == 32:
        message = "This machine's UEFI is 32-bit, for which zinstall sets up no GRUB."
        yield _beyond_repair("firmware", message, "Install grub-efi-ia32 from `recover shell`.")
        return
    if not efi.is_in_use(host):
        if not recovered.bios_disks:
            message = "This machine was started by BIOS, and the system has no GRUB for that."
            advice = "Switch the firmware to UEFI, or install grub-pc-bin from `recover shell`."
            yield _beyond_repair("firmware", message, advice)
    elif not recovered.efi_partitions:
        message = "This machine was started by UEFI, and the system has no GRUB for that."
        advice = "Install grub-efi-amd64-bin from `recover shell`. It needs an EFI partition."
        yield _beyond_repair("firmware", message, advice)
    for _, partition in recovered.efi_partitions if efi.is_in_use(host) else ():
        if not efi.entries_on(host, partition.partition_uuid or ""):
            message = f"This machine's firmware has no entry for {partition.path}."
            yield Fault(part="firmware", message=message, remedy="Add one, first in its order.")
