"""Follows the boot chain link by link, reading what was written, not what was meant."""

from collections.abc import Iterable, Iterator

from steps.boot import initramfs
from steps.boot.loaders import loader_faults
from steps.boot.pool_files import IMPORT_UNIT
from steps.common.run import DiskNode
from steps.common.target import disabling_commands
from steps.convert import signing
from steps.convert.run import Conversion
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.finding import note, warning
from zinstall.model.machine import Kernel
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import Layout, Plan
from zinstall.planner.boot import chain, menu
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels


class Audit(DiskNode[Conversion]):
    name = "audit"
    title = "Audit the boot chain"
    needs = ("boot",)

    def commands_if_needed(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        return disabling_commands(plan)

    async def perform(self, run: Conversion) -> None:
        kernels = installed_kernels(run.target.tree)
        disks = await run.target.disks()
        faults = [*_configuration_faults(run, kernels)]
        async with chroot_mounts(run.host, TARGET_ROOT):
            faults += await initramfs.faults(run, disks)
            for newest in kernels[-1:]:
                faults += [fault async for fault in loader_faults(run, disks, newest.version)]
                if run.machine.secure_boot and not faults:
                    faults += await signing.signature_faults(run, newest.version)
        if faults:
            await run.target.disable_loaders()
            raise Failure(
                "The new system would not boot, so its boot loaders were taken off again.\n"
                + "\n".join(faults)
            )
        findings = [
            note("audited", "Boot loader, kernel, initramfs, host id and mounts passed the audit.")
        ]
        if lacking := [kernel.version for kernel in kernels if not kernel.has_zfs]:
            findings.append(
                warning(
                    "old-kernel",
                    f"Without a ZFS module, {', '.join(lacking)} will not boot.",
                    "Remove it, or install its headers.",
                )
            )
        await run.remember(findings, replacing=("old-kernel",))


def _configuration_faults(run: Conversion, kernels: tuple[Kernel, ...]) -> Iterator[str]:
    tree, layout = run.target.tree, run.layout
    guid = run.journal.pool_guids[layout.boot_pool.name]
    config = tree.read("/boot/grub/grub.cfg")
    versions = [kernel.version for kernel in kernels]
    yield from menu.menu_faults(config, menu.planned_environment(layout, guid), versions)
    yield from chain.fstab_faults(tree.read("/etc/fstab"), layout, run.private.selection)
    caches = "".join(tree.read(f"/etc/zfs/zfs-list.cache/{pool.name}") for pool in layout.pools)
    yield from chain.mount_cache_faults(caches, layout)
    if guid not in tree.read(f"/etc/systemd/system/zfs-import.target.wants/{IMPORT_UNIT}"):
        yield "No enabled unit imports the boot pool."
    if not tree.exists("/usr/lib/systemd/system-generators/zfs-mount-generator"):
        yield "zfs-mount-generator is missing, so the datasets would mount out of order."
    if not tree.exists("/sbin/init"):
        yield "The copy has no /sbin/init."
