"""Making the disks that a run sets up start the system."""

from collections.abc import Iterator
from dataclasses import replace

from steps.boot import loaders
from steps.boot.chain import BootChain, own_chain
from steps.boot.firmware import NoEntry, ensure_entry
from steps.common.run import DiskRun
from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.finding import warning
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.boot.guards import LOADER_UPDATER
from zinstall.planner.environments.places import SCRIPT
from zinstall.planner.text.sheet import KEPT_SHEET, recovery_sheet
from zinstall.system import block

# After a rollback the other disks can have a newer GRUB than the modules that all of them now
# share. And a new LUKS volume takes the earlier states out of the menu.
FOR_ENVIRONMENTS = (command(LOADER_UPDATER, "--force"), command(SCRIPT, "refresh"))


async def chain_of(run: DiskRun, attached: tuple[Disk, ...] | None = None) -> BootChain:
    layout, guid = run.layout, run.journal.boot_guid
    disks = run.target.all_among(attached or await block.list_disks(run.host))
    chain = own_chain(run.new_system, run.machine, layout, guid, disks)
    folders = {plan.partition("efi").guid: path for plan, path in run.target.efi_folders.items()}
    return replace(
        chain,
        image_needs=chain.image_needs._replace(retired=run.origin.retired),
        efi_mounts={p.path: folders[p.partition_uuid or ""] for _, p in chain.efi_partitions},
        is_new=run.job.workflow == "convert",
        follows_menu=run.job.workflow != "convert",
    )


async def make_bootable(run: DiskRun, boots_here: bool = True) -> BootChain:
    """Call inside the chroot's mounts."""
    system, layout = run.new_system, run.layout
    loaders.write_grub_defaults(system.tree, layout, run.origin)
    attached = await block.list_disks(run.host)
    chain = await chain_of(run, attached)
    await loaders.prepare_upgrades(system, layout, attached)
    await loaders.write_menu(system)
    system.tree.write(KEPT_SHEET, recovery_sheet(layout, run.journal.pool_guids))
    for folder in run.target.efi_folders.values() if not chain.efi_partitions else ():
        loaders.copy_sheet(system, folder)  # the partition is there under a BIOS too
    partitions = (partition for _, partition in chain.efi_partitions)
    await loaders.install_loaders(chain, partitions, chain.bios_disks, layout.removable_by_default)
    for plan, disk in run.target.all_among(attached).items():
        if "bios" in layout.loaders and not plan.owns_boot_code:
            image = run.host.path(run.target.efi_folders[plan] + layout.bios_image)
            await loaders.install_bios_image(system, disk, image)
    await loaders.stamp_loaders(system, run.target.efi_folders.values())
    if layout.firmware == "uefi" and boots_here:
        await _add_firmware_entries(run, chain)
    return chain


async def _add_firmware_entries(run: DiskRun, chain: BootChain) -> None:
    numbers, cause = [], "the system was set up without GRUB for UEFI"
    for plan, (disk, partition) in zip(run.job.disks, chain.efi_partitions, strict=False):
        try:
            numbers.append(await ensure_entry(chain, disk, partition, run.layout.entry_label(plan)))
        except NoEntry as error:
            cause = error.cause
    await run.update(firmware_entry=numbers[0] if numbers else "")
    missing = warning(
        "no-entry",
        f"The firmware got no entry for the new disk: {cause}.",
        "Choose the disk itself in the firmware's boot menu.",
    )
    await run.remember([missing] * (len(numbers) < len(run.job.disks)), replacing=("no-entry",))


def bootable_commands(
    job: Job, plan: Plan, root: str | None, boots_here: bool = True
) -> Iterator[Command]:
    """What `make_bootable` runs."""
    layout, folder = job.layout, loaders.EFI_IN_CHROOT if root else "ITS_EFI_PARTITION"
    yield command("debconf-set-selections", root=root)
    yield commands.update_grub(root)
    for _ in job.disks if "uefi" in layout.loaders else ():
        yield commands.install_efi_grub(
            layout.efi_name, folder, root, True, layout.removable_by_default
        )
    planned = list(zip(job.disks, plan.erased, strict=True))
    for target, disk in planned if "bios" in layout.loaders else ():
        yield commands.install_bios_grub(disk.path, root, target.owns_boot_code)
    for target, disk in planned:
        if layout.firmware == "uefi" and boots_here:
            number, label = target.partition("efi").number, layout.entry_label(target)
            loader = f"/EFI/{layout.efi_name}/LOADER.efi"
            yield commands.create_firmware_entry(disk.path, number, label, loader, root)
