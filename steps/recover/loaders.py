"""Putting a recovered system's own GRUB back, on its own disks only."""

import re
import shlex

from steps.boot.loaders import REMOVABLE_LOADER, has_boot_code
from steps.recover.audit import efi_trouble
from steps.recover.run import Recovery
from steps.recover.system import RecoveredSystem, is_own
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Refused
from zinstall.planner import commands
from zinstall.planner.text.sheet import KEPT_SHEET, SHEET
from zinstall.system import block, grub
from zinstall.system.files import write_atomically

ROOT_DROP_IN = "/etc/default/grub.d/zz-zinstall-root.cfg"


async def install_missing(run: Recovery, recovered: RecoveredSystem) -> None:
    root = run.opening.at
    recovered.tree.make_folder("/boot/grub")
    partitions = [partition for _, partition in recovered.efi_partitions]
    troubled = [partition for partition in partitions if await efi_trouble(recovered, partition)]
    options = await grub.install_options(recovered.system) if troubled else ()
    name, by_default = recovered.efi_name, "--no-extra-removable" in options
    for partition in troubled:
        if not partition.filesystem:
            await _format(run, recovered, partition, is_first=partition is partitions[0])
        async with recovered.efi_folder(partition) as (inside, folder):
            # Another system that shares the partition may own the removable path.
            removable = is_own(partition) or not (folder / REMOVABLE_LOADER).exists()
            await run.host.runner.run(
                commands.install_efi_grub(name, inside, root, removable, by_default)
            )
            if removable:
                (folder / "EFI/BOOT/fbx64.efi").unlink(missing_ok=True)
            if is_own(partition) and (sheet := recovered.tree.path(KEPT_SHEET)).is_file():
                (folder / SHEET).parent.mkdir(exist_ok=True)
                write_atomically(folder / SHEET, sheet.read_bytes())
    for disk in recovered.bios_disks:
        if not has_boot_code(run.host, disk):
            await run.host.runner.run(commands.install_bios_grub(disk.path, root))
    await block.settle(run.host)


async def _format(
    run: Recovery, recovered: RecoveredSystem, partition: BlockDevice, is_first: bool
) -> None:
    """With the volume id that fstab expects, if no other partition has that."""
    # udev also reports no filesystem where it finds two, or has not looked again.
    if (await run.host.query("wipefs", "--noheadings", partition.path)).strip():
        raise Refused(
            f"{partition.path} is not formatted, since it has traces of a filesystem. "
            f"`wipefs {partition.path}` shows them."
        )
    entry = recovered.efi_entry
    named = re.fullmatch(r"UUID=(\w{4})-(\w{4})", entry.source.replace('"', "")) if entry else None
    is_taken = entry and any(p.answers_to(entry.source) for _, p in recovered.efi_partitions)
    volume_id = (
        named[1] + named[2]
        if named and is_first and not is_taken
        else (partition.partition_uuid or "").replace("-", "")[:8].upper()
    )
    formatting = commands.format_efi(partition.path, volume_id)
    root = None if run.host.has_program("mkfs.vfat") else run.opening.at
    await run.host.runner.run(formatting.but(root=root))
    await block.settle(run.host)


async def write_menu(run: Recovery, recovered: RecoveredSystem) -> None:
    update = commands.update_grub(run.opening.at)
    await run.execute(update)
    if recovered.menu_faults(is_search_judged=False):
        argument = shlex.quote(f" root=ZFS={recovered.root}")
        recovered.tree.write(
            ROOT_DROP_IN,
            "# Written by zinstall: GRUB's own root= lacks the pool's name if it cannot read it.\n"
            f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX"{argument}\n',
        )
        await run.execute(update)
