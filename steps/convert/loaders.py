"""GRUB on the target disk, and the firmware's entry for it."""

from steps.convert.run import Conversion
from steps.convert.target import BOOT_CODE_BYTES
from zinstall.model.command import command
from zinstall.model.finding import warning
from zinstall.model.paths import TARGET_EFI, TARGET_ROOT
from zinstall.planner import bootfiles, commands
from zinstall.system import block, efi
from zinstall.system.mounts import mounted

REMOVABLE_LOADER = "EFI/BOOT/BOOTX64.EFI"


def efi_loader(run: Conversion) -> str | None:
    loaders = (f"/EFI/{run.layout.os_name}/{name}" for name in ("shimx64.efi", "grubx64.efi"))
    return next((path for path in loaders if run.host.path(TARGET_EFI + path).exists()), None)


async def loaders_installed(run: Conversion) -> bool:
    if "uefi" in run.layout.loaders and not (
        efi_loader(run) and (run.host.path(TARGET_EFI) / REMOVABLE_LOADER).exists()
    ):
        return False
    if "bios" in run.layout.loaders:
        with run.host.path((await run.target.disk()).path).open("rb") as device:
            return b"GRUB" in device.read(BOOT_CODE_BYTES)
    return True


async def install_loaders(run: Conversion) -> None:
    """Call inside the chroot's mounts."""
    disk = await run.target.disk()
    selections = bootfiles.grub_selections(run.layout, disk.stable_path).encode()
    await run.host.runner.run(command("debconf-set-selections", root=TARGET_ROOT), stdin=selections)
    run.target.tree.make_folder("/boot/efi")
    async with mounted(run.host, TARGET_EFI, f"{TARGET_ROOT}/boot/efi", "--bind"):
        await run.execute(*commands.install_loaders(run.layout, disk.path))
        # shim's fallback would add a firmware entry of its own and put it first.
        (run.host.path(TARGET_EFI) / "EFI/BOOT/fbx64.efi").unlink(missing_ok=True)
        await run.host.query("sync", "--file-system", TARGET_EFI)
        await block.settle(run.host)
        if run.layout.firmware == "uefi":
            await _add_firmware_entry(run, disk.path)


async def _add_firmware_entry(run: Conversion, device: str) -> None:
    host, guid = run.host, run.target.plan.partition("efi").guid
    # The copy's efibootmgr, since the old system may have none.
    variables = "/sys/firmware/efi/efivars"
    entries, complaint = [], "efibootmgr is not installed"
    if run.target.tree.exists("/usr/bin/efibootmgr") and (loader := efi_loader(run)):
        async with mounted(host, variables, TARGET_ROOT + variables, "--bind", "--make-slave"):
            if not await efi.entries_on(host, guid, TARGET_ROOT):
                create = commands.create_firmware_entry(run.layout, device, loader)
                complaint = (await host.runner.run(create, ok=None)).err.strip()
            entries = await efi.entries_on(host, guid, TARGET_ROOT)
    await run.update(firmware_entry=entries[0] if entries else "")
    advice = "Choose the disk itself in the firmware's boot menu."
    missing = (
        []
        if entries
        else [
            warning("no-entry", f"The firmware got no entry for the new disk: {complaint}.", advice)
        ]
    )
    await run.remember(missing, replacing=("no-entry",))
