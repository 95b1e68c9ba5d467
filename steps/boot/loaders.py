"""GRUB on a system's disks, and the settings that keep it there through upgrades."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from steps.boot.chain import BootChain
from steps.boot.guards import guard_files, loader_versions, write_files
from zinstall.model.command import command
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.layout import LABEL_PREFIX, Layout
from zinstall.model.origin import Origin
from zinstall.planner import commands
from zinstall.planner.boot import bootfiles
from zinstall.planner.boot.boot_modes import environment_block
from zinstall.planner.boot.guards import LOADER_STAMP
from zinstall.planner.commands import BOOT_CODE_BYTES
from zinstall.planner.environments.places import BOOT_COUNT, START
from zinstall.planner.storage.identity import partitioned_disk
from zinstall.planner.text.sheet import KEPT_SHEET, SHEET
from zinstall.system import block, grub
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

REMOVABLE_LOADER = "EFI/BOOT/BOOTX64.EFI"
EFI_IN_CHROOT = "/boot/efi"
BIOS_IMAGE = "/boot/grub/i386-pc/core.img"
ROOT_DROP_IN = "/etc/default/grub.d/zz-zinstall-root.cfg"
"""A repair writes this, for a system of any layout."""


def has_boot_code(host: Host, disk: Disk) -> bool:
    with host.path(disk.path).open("rb") as device:
        return b"GRUB" in device.read(BOOT_CODE_BYTES)


def write_grub_defaults(tree: Tree, layout: Layout, origin: Origin) -> None:
    settings, earlier = (
        "\n".join(map(tree.read, grub.owners_settings(tree))),
        tree.read(grub.DROP_IN),
    )
    tree.remove(ROOT_DROP_IN)
    tree.write(grub.DROP_IN, bootfiles.grub_defaults(layout, origin, settings, earlier))


async def write_menu(system: Installation) -> None:
    system.tree.make_folder("/boot/grub")
    await system.host.runner.run(commands.update_grub(system.root))


async def install_loaders(
    chain: BootChain,
    partitions: Iterable[BlockDevice],
    bios_disks: Iterable[Disk],
    removable_by_default: bool,
) -> None:
    system, host = chain.system, chain.system.host
    system.tree.make_folder("/boot/grub")
    for partition in partitions:
        is_own = (partition.partition_label or "").startswith(LABEL_PREFIX) or chain.has_own_layout
        async with chain.efi_folder(partition) as folder, _reachable(system, folder) as inside:
            # Another system that shares the partition may own the removable path.
            removable = is_own or not (host.path(folder) / REMOVABLE_LOADER).exists()
            await host.runner.run(
                commands.install_efi_grub(
                    chain.efi_name, inside, system.root, removable, removable_by_default
                )
            )
            if removable:
                # shim's fallback would add a firmware entry of its own and put it first.
                (host.path(folder) / "EFI/BOOT/fbx64.efi").unlink(missing_ok=True)
            if is_own:
                copy_sheet(system, folder)
            await host.query("sync", "--file-system", folder)
    for disk in bios_disks:
        await host.runner.run(commands.install_bios_grub(disk.path, system.root))
        await block.settle(host)
    await block.settle(host)


async def install_bios_image(system: Installation, disk: Disk, image: Path) -> None:
    """For the old system's GRUB to load, which has the disk's boot code."""
    installing = commands.install_bios_grub(disk.path, system.root, into_boot_code=False)
    await system.host.runner.run(installing)
    image.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(image, system.tree.path(BIOS_IMAGE).read_bytes())


async def stamp_loaders(system: Installation, efi_folders: Iterable[str]) -> None:
    """So that the next run of dpkg leaves them alone, and a disk that misses an upgrade shows."""
    versions = await loader_versions(system)
    for folder in efi_folders:
        efi = Tree(system.host.path(folder))
        efi.write(f"/{LOADER_STAMP}", versions)
        if system.tree.exists(START):
            efi.write(BOOT_COUNT, environment_block())


def copy_sheet(system: Installation, efi_folder: str) -> None:
    if (sheet := system.tree.path(KEPT_SHEET)).is_file():
        path = system.host.path(efi_folder) / SHEET
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, sheet.read_bytes())


@contextlib.asynccontextmanager
async def _reachable(system: Installation, efi_folder: str) -> AsyncIterator[str]:
    """Under a name by which the system's own programs find it."""
    if inside := system.inside(efi_folder):
        yield inside
        return
    system.tree.make_folder(EFI_IN_CHROOT)
    place = system.outside(EFI_IN_CHROOT)
    async with mounted(system.host, efi_folder, place, "--bind", "--make-slave"):
        yield EFI_IN_CHROOT


async def prepare_upgrades(
    system: Installation, layout: Layout, attached: tuple[Disk, ...]
) -> None:
    tree = system.tree
    owned = (plan for plan in layout.disks if plan.owns_boot_code)
    disks = filter(None, (partitioned_disk(attached, plan) for plan in owned))
    selections = bootfiles.grub_selections(layout, (disk.stable_path for disk in disks))
    await system.host.runner.run(
        command("debconf-set-selections", root=system.root), stdin=selections.encode()
    )
    write_files(tree, guard_files(layout))
