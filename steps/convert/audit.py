"""Follows the boot chain link by link, reading what was written, not what was meant."""

import os
import re
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from steps.convert.boot import IMPORT_UNIT
from steps.convert.loaders import loaders_installed
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.finding import note, warning
from zinstall.model.machine import Kernel
from zinstall.model.paths import TARGET_EFI, TARGET_ROOT
from zinstall.planner import bootchain
from zinstall.system import block
from zinstall.system.chroot import chroot_mounts
from zinstall.system.kernels import installed_kernels

_IN_INITRAMFS = ("sbin/zpool", "sbin/zfs", "sbin/mount.zfs", "scripts/zfs")


class Audit(Node[Conversion]):
    name = "audit"
    title = "Audit the boot chain"

    async def perform(self, run: Conversion) -> None:
        kernels = installed_kernels(run.target.tree)
        faults = [*_configuration_faults(run, kernels)]
        if not await loaders_installed(run):
            faults.append("GRUB is not on the target disk.")
        async with chroot_mounts(run.host, TARGET_ROOT):
            for kernel in kernels:
                if kernel.has_zfs or kernel is kernels[-1]:
                    faults += await _initramfs_faults(run, kernel.version)
            if kernels:
                faults += [fault async for fault in _grub_read_faults(run, kernels[-1].version)]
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
    versions = [kernel.version for kernel in kernels]
    yield from bootchain.grub_faults(tree.read("/boot/grub/grub.cfg"), layout, guid, versions)
    yield from bootchain.fstab_faults(tree.read("/etc/fstab"), layout, run.private.selection)
    caches = "".join(tree.read(f"/etc/zfs/zfs-list.cache/{pool.name}") for pool in layout.pools)
    yield from bootchain.mount_cache_faults(caches, layout)
    stub = run.host.read(f"{TARGET_EFI}/EFI/{layout.os_name}/grub.cfg")
    if stub and bootchain.grub_uuid(guid) not in stub:
        yield "The GRUB on the EFI partition does not look for the boot pool."
    if guid not in tree.read(f"/etc/systemd/system/zfs-import.target.wants/{IMPORT_UNIT}"):
        yield "No enabled unit imports the boot pool."
    if not tree.exists("/usr/lib/systemd/system-generators/zfs-mount-generator"):
        yield "zfs-mount-generator is missing, so the datasets would mount out of order."
    if not tree.exists("/sbin/init"):
        yield "The copy has no /sbin/init."


async def _initramfs_faults(run: Conversion, version: str) -> list[str]:
    tree, image = run.target.tree, f"/boot/initrd.img-{version}"
    folder = f"/run/initramfs-{version}"
    if not (
        await run.host.runner.run(
            command("unmkinitramfs", image, folder, root=TARGET_ROOT), ok=None
        )
    ).ok:
        return [f"{image} cannot be unpacked."]
    files = {
        f"{parent}/{name}": Path(parent, name)
        for parent, _, names in os.walk(tree.path(folder))
        for name in names
    }

    def find(suffix: str) -> Path | None:
        return next((path for name, path in files.items() if name.endswith(f"/{suffix}")), None)

    faults = [f"{image} lacks {name}." for name in _IN_INITRAMFS if not find(name)]
    modular = _module_names(
        re.findall(r"(?m)^[^:]+", tree.read(f"/lib/modules/{version}/modules.dep"))
    )
    needed = {"zfs", *(block.drivers_of(run.host, (await run.target.disk()).path) & modular)}
    faults += [
        f"{image} lacks the {name} module." for name in sorted(needed - _module_names(list(files)))
    ]
    host_id = find("etc/hostid")
    if (
        not host_id
        or not tree.exists("/etc/hostid")
        or host_id.read_bytes() != tree.path("/etc/hostid").read_bytes()
    ):
        faults.append(f"The host id in {image} is not the one in /etc/hostid.")
    await run.host.query("rm", "-rf", "--one-file-system", folder, root=TARGET_ROOT)
    return faults


def _module_names(paths: list[str]) -> set[str]:
    names = (re.search(r"([^/]+)\.ko(\.\w+)?$", path) for path in paths)
    return {match[1].replace("-", "_") for match in names if match}


async def _grub_read_faults(run: Conversion, version: str) -> AsyncIterator[str]:
    """Have GRUB's own ZFS code read the files that it will have to load."""
    device = run.target.plan.partition("bpool").path
    await run.execute(
        command("zpool", "sync", run.layout.boot_pool.name),
        command("blockdev", "--flushbufs", device),
    )
    for name in (f"vmlinuz-{version}", f"initrd.img-{version}", "grub/grub.cfg"):
        compare = (
            "grub-fstest",
            device,
            "cmp",
            f"{bootchain.boot_prefix(run.layout)}/{name}",
            f"/boot/{name}",
        )
        result = await run.host.runner.run(command(*compare, root=TARGET_ROOT), ok=None)
        if not result.ok:
            yield f"GRUB cannot read /boot/{name} from the boot pool: {result.err.strip()}"
