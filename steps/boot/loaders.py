"""GRUB on the target disks, and the firmware's entries for them."""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator

import assets
from steps.common.run import DiskRun
from steps.common.target import Disks
from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.finding import warning
from zinstall.model.plan import Layout, Plan, TargetDisk
from zinstall.planner import commands
from zinstall.planner.boot import bootfiles, menu
from zinstall.planner.commands import BOOT_CODE_BYTES
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.planner.text.sheet import KEPT_SHEET, SHEET, recovery_sheet
from zinstall.system import block, efi, grub
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

REMOVABLE_LOADER = "EFI/BOOT/BOOTX64.EFI"
_DPKG_HOOK = "/etc/dpkg/dpkg.cfg.d/zinstall"
_UPDATER = "/usr/local/sbin/zinstall-update-loaders"


def efi_loader(run: DiskRun, plan: TargetDisk) -> str | None:
    folder = run.target.efi_folders[plan]
    loaders = (f"/EFI/{run.layout.efi_name}/{name}" for name in ("shimx64.efi", "grubx64.efi"))
    return next((path for path in loaders if run.host.path(folder + path).exists()), None)


def loaders_installed(run: DiskRun, disks: Disks) -> bool:
    for plan, disk in disks.items():
        removable = run.host.path(run.target.efi_folders[plan]) / REMOVABLE_LOADER
        if "uefi" in run.layout.loaders and not (efi_loader(run, plan) and removable.exists()):
            return False
        if "bios" in run.layout.loaders and not has_boot_code(run.host, disk):
            return False
    return True


def has_boot_code(host: Host, disk: Disk) -> bool:
    with host.path(disk.path).open("rb") as device:
        return b"GRUB" in device.read(BOOT_CODE_BYTES)


def write_grub_defaults(tree: Tree, layout: Layout) -> None:
    settings = "\n".join(map(tree.read, grub.owners_settings(tree)))
    tree.write(grub.DROP_IN, bootfiles.grub_defaults(layout, settings, tree.read(grub.DROP_IN)))


async def configure_grub(run: DiskRun) -> None:
    write_grub_defaults(run.new_system.tree, run.layout)
    run.new_system.tree.make_folder("/boot/grub")
    await run.execute(commands.update_grub(run.new_system.root))


async def install_loaders(run: DiskRun) -> Disks:
    """Call inside the chroot's mounts."""
    attached = await block.list_disks(run.host)
    disks = run.target.all_among(attached)
    await prepare_upgrades(run.new_system, run.layout, attached)
    for plan, disk in disks.items():
        folder = run.target.efi_folders[plan]
        async with _reachable(run, folder, "/boot/efi") as inside:
            await run.execute(
                *commands.install_loaders(run.layout, disk.path, inside, run.new_system.root)
            )
        # shim's fallback would add a firmware entry of its own and put it first.
        (run.host.path(folder) / "EFI/BOOT/fbx64.efi").unlink(missing_ok=True)
        leave_sheet(run, folder)
        await run.host.query("sync", "--file-system", folder)
        await block.settle(run.host)
    if run.layout.firmware == "uefi":
        await _add_firmware_entries(run, disks)
    return disks


def leave_sheet(run: DiskRun, efi_folder: str) -> None:
    path = run.host.path(efi_folder) / SHEET
    path.parent.mkdir(exist_ok=True)
    sheet = recovery_sheet(run.layout, run.journal.pool_guids)
    write_atomically(path, os.fsencode(sheet))
    run.new_system.tree.write(KEPT_SHEET, sheet)


@contextlib.asynccontextmanager
async def _reachable(run: DiskRun, folder: str, inside: str) -> AsyncIterator[str]:
    """One of the host's folders, under a name by which the new system's programs find it."""
    if run.new_system.root is None:
        yield folder
        return
    run.new_system.tree.make_folder(inside)
    async with mounted(run.host, folder, run.new_system.outside(inside), "--bind", "--make-slave"):
        yield inside


async def prepare_upgrades(
    system: Installation, layout: Layout, attached: tuple[Disk, ...]
) -> None:
    tree = system.tree
    disks = filter(None, (partitioned_disk(attached, plan) for plan in layout.disks))
    selections = bootfiles.grub_selections(layout, (disk.stable_path for disk in disks))
    await system.host.runner.run(
        command("debconf-set-selections", root=system.root), stdin=selections.encode()
    )
    if len(layout.disks) > 1:
        # Debian's packages update only the EFI partition that is mounted.
        script = assets.render(
            "zinstall-update-loaders.sh",
            pool=layout.boot_pool.name,
            loaders=" ".join(layout.loaders),
            efi_name=layout.efi_name,
            removable=" ".join(commands.removable_options(layout.removable_by_default)),
        )
        tree.write(_UPDATER, script, 0o755)
        # A hook that fails would fail every installation.
        tree.write(_DPKG_HOOK, f"post-invoke={_UPDATER} || true\n")
    else:
        for path in (_DPKG_HOOK, _UPDATER):
            tree.remove(path)


async def _add_firmware_entries(run: DiskRun, disks: Disks) -> None:
    host, root, folders = run.host, run.new_system.root, run.layout.loader_folders
    numbers, complaint = [], "efibootmgr is not installed"
    # The copy's efibootmgr, since the old system may have none.
    if run.new_system.tree.exists("/usr/bin/efibootmgr"):
        async with _reachable(run, efi.VARIABLES, efi.VARIABLES):
            for plan, disk in disks.items():
                guid, loader = plan.partition("efi").guid, efi_loader(run, plan)
                if loader and not efi.entries_on(host, guid, folders):
                    create = commands.create_firmware_entry(
                        run.layout, plan, disk.path, loader, root
                    )
                    complaint = (await host.runner.run(create, ok=None)).err.strip()
                numbers += efi.entries_on(host, guid, folders)[:1]
    await run.update(firmware_entry=numbers[0] if numbers else "")
    missing = warning(
        "no-entry",
        f"The firmware got no entry for the new disk: {complaint}.",
        "Choose the disk itself in the firmware's boot menu.",
    )
    await run.remember([missing] if len(numbers) < len(disks) else [], replacing=("no-entry",))


async def loader_faults(run: DiskRun, disks: Disks, kernel: str) -> AsyncIterator[str]:
    """Has GRUB's own ZFS code read what it must load, from each disk without the others."""
    layout = run.layout
    if not loaders_installed(run, disks):
        yield "GRUB is not on the target disk."
    await run.execute(zfs_commands.sync(layout.boot_pool.name))
    pool_uuid = menu.grub_uuid(run.journal.pool_guids[layout.boot_pool.name])
    for plan, folder in run.target.efi_folders.items():
        stub = run.host.read(f"{folder}/EFI/{layout.efi_name}/grub.cfg")
        if stub and pool_uuid not in stub:
            yield "The GRUB on the EFI partition does not look for the boot pool."
        if run.machine.secure_boot and "shim" not in (efi_loader(run, plan) or ""):
            yield "Secure Boot is on, and the signed shim is not on the EFI partition."
        device = plan.partition("bpool").path
        await run.execute(command("blockdev", "--flushbufs", device))
        for name in (f"vmlinuz-{kernel}", f"initrd.img-{kernel}", "grub/grub.cfg"):
            paths = (f"{menu.boot_prefix(layout)}/{name}", f"/boot/{name}")
            compare = command("grub-fstest", device, "cmp", *paths, root=run.new_system.root)
            if not (result := await run.host.runner.run(compare, ok=None)).ok:
                yield f"GRUB cannot read /boot/{name} from the boot pool: {result.err.strip()}"


def installing_commands(layout: Layout, plan: Plan, root: str | None) -> Iterator[Command]:
    """What `configure_grub` and `install_loaders` run."""
    yield commands.update_grub(root)
    yield command("debconf-set-selections", root=root)
    targets = list(zip(layout.new_disks, (disk.path for disk in plan.erased), strict=True))
    for _, device in targets:
        folder = "/boot/efi" if root else "ITS_EFI_PARTITION"
        yield from commands.install_loaders(layout, device, folder, root)
    for target, device in targets if layout.firmware == "uefi" else ():
        loader = f"/EFI/{layout.efi_name}/LOADER.efi"
        yield commands.create_firmware_entry(layout, target, device, loader, root)
