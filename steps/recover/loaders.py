"""Putting a recovered system's own GRUB back, on its own disks only."""

import re
import shlex

from steps.boot import handover
from steps.boot.audit import efi_trouble, menu_faults
from steps.boot.loaders import ROOT_DROP_IN, has_boot_code, install_loaders, write_menu
from steps.common.system_record import awaits_commit
from steps.recover.environments import own_record
from steps.recover.run import Recovery
from steps.recover.system import RecoveredSystem
from zinstall.model.disk import BlockDevice
from zinstall.model.errors import Refused
from zinstall.planner import commands
from zinstall.planner.environments.places import START
from zinstall.system import block, grub


async def install_missing(run: Recovery, recovered: RecoveredSystem) -> None:
    chain = recovered.chain
    partitions = [partition for _, partition in chain.efi_partitions]
    troubled = [partition for partition in partitions if await efi_trouble(chain, partition)]
    for partition in (partition for partition in troubled if not partition.filesystem):
        await _format(run, recovered, partition, is_first=partition is partitions[0])
    # Before GRUB, since a repair that is cut short comes back only to a partition without that.
    await _mark_committed(recovered, troubled)
    bare = [disk for disk in chain.bios_disks if not has_boot_code(run.host, disk)]
    # After a rollback, the other disks can have a newer GRUB than the modules that they now get.
    if (troubled or bare) and recovered.tree.exists(START):
        bare = [*chain.bios_disks]
        troubled = troubled if recovered.tree.exists("/usr/lib/shim") else partitions
    options = await grub.install_options(recovered.system) if troubled else ()
    await install_loaders(chain, troubled, bare, "--no-extra-removable" in options)


async def _mark_committed(recovered: RecoveredSystem, partitions: list[BlockDevice]) -> None:
    """Without these marks the old system says that the switch failed, and a BIOS starts it."""
    host, record = recovered.system.host, own_record(recovered.opened)
    if record is None or not record.origin.hands_over or awaits_commit(recovered.tree):
        return
    own = {disk.partition("efi").guid for disk in record.layout.disks}
    for partition in (each for each in partitions if each.partition_uuid in own):
        async with recovered.chain.efi_folder(partition) as folder:
            # The machine that repairs may have another firmware.
            if record.layout.firmware == "bios":
                handover.hand_over(host, [folder], record.boot_guid, "always")
            handover.mark_stage(host, [folder], "committed")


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


async def mend_menu(recovered: RecoveredSystem) -> None:
    await write_menu(recovered.system)
    if menu_faults(recovered.chain, is_search_judged=False):
        argument = shlex.quote(f" root=ZFS={recovered.root}")
        recovered.tree.write(
            ROOT_DROP_IN,
            "# Written by zinstall: GRUB's own root= lacks the pool's name if it cannot read it.\n"
            f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX"{argument}\n',
        )
        await write_menu(recovered.system)
