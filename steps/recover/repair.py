"""One node for each part of the boot. Each does nothing unless the audit found that part wrong."""

import time
from abc import abstractmethod
from typing import ClassVar

from steps.boot.audit import unimported_boot_pool
from steps.boot.firmware import ensure_entry
from steps.boot.image_keys import build_image, hidden_keys
from steps.boot.images import kernels_to_boot
from steps.boot.kernels import ZFS_HOOKS
from steps.boot.pool_files import MOUNT_CACHES, enable_boot_pool_import, write_mount_cache
from steps.recover import audit, loaders, takeover
from steps.recover.run import Recovery
from steps.recover.snapshots import essential_datasets
from steps.recover.system import RecoveredSystem, examined, loader_hook_off
from zinstall.engine.node import Node
from zinstall.model import zfs_commands
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.finding import note
from zinstall.model.recovery import Part, pool_of
from zinstall.planner import commands
from zinstall.planner.boot.boot_modes import HELD
from zinstall.planner.kernel_packages import headers_of
from zinstall.system import efi, zfs
from zinstall.system.zfs import POOL_CACHE

# Asked to look at the running machine's hardware, both tools would see the wrong one.
_ALL_DRIVERS = {
    "initramfs-tools": ("/etc/initramfs-tools/conf.d/zz-zinstall-drivers", "MODULES=most\n"),
    "dracut": ("/etc/dracut.conf.d/zz-zinstall-drivers.conf", 'hostonly="no"\n'),
}


class Safeguard(Node[Recovery]):
    name = "snapshot"
    title = "Take a snapshot"

    async def perform(self, run: Recovery) -> None:
        name = time.strftime("before-repair-%Y%m%d-%H%M%S")
        # Not the boot pool's top dataset: a snapshot of that makes it unreadable to older GRUBs.
        for dataset in essential_datasets(run.journal):
            snapshot = f"{run.opening.here(dataset)}@{name}"
            await run.execute(zfs_commands.snapshot(snapshot, recursive=True))
        advice = f"`zinstall recover rollback {name}` undoes its changes to files."
        message = f"The system before the repair is kept as @{name}."
        await run.remember(note("repaired", message, advice), replacing="repaired")


class _Mending(Node[Recovery]):
    parts: ClassVar[tuple[Part, ...]]

    async def perform(self, run: Recovery) -> None:
        if any(fault.part in self.parts and fault.repairable for fault in run.journal.faults):
            async with examined(run.opened, run.journal) as recovered:
                await self.mend(run, recovered)

    @abstractmethod
    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None: ...


class TakeOver(_Mending):
    name = "take-over"
    title = "Set up the backup to boot"
    parts = ("backup",)

    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None:
        await takeover.take_over(run, recovered)
        # Here, since no audit can tell that an image was built for the original's pools.
        await Initramfs().mend(run, recovered)
        await takeover.finish_takeover(run, recovered)
        await run.update(faults=tuple(await audit.audit(recovered)))


class HostId(_Mending):
    name = "host-id"
    title = "Settle the host id"
    parts = ("host-id",)

    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None:
        if not zfs.stored_host_id(recovered.tree):
            # The system's data pools carry its old id too, so that one is worth getting back.
            use, name = run.opening.pools[0].last_use, recovered.tree.read("/etc/hostname").strip()
            old = [f"{use.host_id:08x}"] if use and use.host_id and use.host == name else []
            await run.execute(command("zgenhostid", "-f", *old, root=run.opening.at))


class Caches(_Mending):
    name = "cache"
    title = "Renew the cache files"
    parts = ("cache",)

    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None:
        tree = recovered.tree
        if audit.pool_cache_is_wrong(recovered):
            tree.path(POOL_CACHE).replace(tree.entry(f"{POOL_CACHE}.before-repair"))
        for pool in run.opening.pools:
            if tree.exists(f"{MOUNT_CACHES}/{pool.name}"):
                overridden = await run.opened.overridden(pool)
                await write_mount_cache(recovered.system, pool.name, pool.alias, overridden)
        if boot_pool := unimported_boot_pool(recovered.chain):
            await enable_boot_pool_import(recovered.system, boot_pool.name, boot_pool.guid)


async def _install(run: Recovery, *words: str) -> None:
    await run.host.attempt("apt-get", "update", root=run.opening.at)
    async with loader_hook_off(run.opened):
        await run.execute(command(*commands.APT_INSTALL, *words, root=run.opening.at))


class Initramfs(_Mending):
    name = "initramfs"
    title = "Build the initramfs"
    parts = ("initramfs", "cache")  # it holds a copy of zpool.cache

    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None:
        tree, root, tool = recovered.tree, run.opening.at, recovered.initramfs_tool
        package, hook = ZFS_HOOKS[tool]
        tree.write(*_ALL_DRIVERS[tool])
        if not tree.exists(hook):
            await _install(run, "--reinstall", package)
        if not (newest := kernels_to_boot(tree)[-1]).has_zfs:
            run.note(f"Compiling ZFS for {newest.version}, which can take several minutes.")
            if not newest.has_headers:
                await _install(run, headers_of(newest.version))
            await run.execute(commands.build_zfs(newest.version, root))
        # Without a boot pool, /boot may be as hidden as the keys, and be meant to hold them.
        is_open = pool_of(recovered.boot_dataset or recovered.root) != pool_of(recovered.root)
        keys = await hidden_keys(recovered.system, tool) if is_open else {}
        for kernel in kernels_to_boot(tree):
            run.note(f"Building the initramfs for {kernel.version}.")
            await build_image(recovered.system, tool, kernel.version, keys)


class Grub(_Mending):
    name = "grub"
    title = "Set up GRUB"
    parts = ("grub", "initramfs")  # its menu lists only the images that exist

    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None:
        recovered.tree.remove(HELD)
        if recovered.uses_grub:
            await loaders.install_missing(run, recovered)
            await loaders.mend_menu(recovered)


class Firmware(_Mending):
    name = "firmware"
    title = "Add the firmware's entry"
    parts = ("firmware",)

    async def mend(self, run: Recovery, recovered: RecoveredSystem) -> None:
        chain, label = recovered.chain, f"{recovered.os_name.capitalize()} on ZFS"
        entries = [await ensure_entry(chain, *each, label) for each in chain.efi_partitions]
        efi.put_first(run.host, entries)


class Check(Node[Recovery]):
    name = "check"
    title = "Audit the result"

    async def perform(self, run: Recovery) -> None:
        # What the labels said is past: this machine has the pools now, and exports them.
        pools = tuple(pool.but(last_use=None) for pool in run.opening.pools)
        await run.update(opening=run.opening.but(pools=pools))
        async with examined(run.opened, run.journal) as recovered:
            faults = await audit.audit(recovered)
        await run.update(faults=tuple(faults))
        if faults:
            left = (f"{f.message} {'' if f.repairable else f.remedy}".strip() for f in faults)
            raise Failure("\n".join(["The repair leaves this:", *left]))
