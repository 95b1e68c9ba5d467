"""The virtual machine of a rehearsal, and what its console's text means."""

import re

from zinstall.model.command import Command, command
from zinstall.model.rehearsal import RehearsedDisk
from zinstall.planner.boot.boot_modes import REHEARSAL_PRODUCT

QEMU = "qemu-system-x86_64"
# LUKS alone can ask for 1 GiB to derive its key.
MEMORY_MIB = 2048
PASSPHRASE_PROMPT = re.compile(r"(?i)(unlock disk|passphrase for|zfs password for).*:")
_SATA_PORTS = 6
_ESCAPES = re.compile(r"\x1b(\[[0-9;?=!]*[ -/]*[@-~]|[P\]][^\x07\x1b]*(\x07|\x1b\\)|[()].|.)")
_REPAIR = "`zinstall recover repair` looks for the fault."
# Where a boot has come to its end, and what went wrong on the way.
_STOPS = re.compile(
    r"No bootable (device|option)|Shell> |grub( rescue)?> |\(initramfs\) |Kernel panic"
    r"|Failed to boot both|(?i:emergency mode)|dracut:/# "
)
_CAUSES = (
    (r"No bootable (device|option)|Shell> ", "The firmware found no boot loader on the disk."),
    (r"grub( rescue)?> ", "GRUB started, but cannot read /boot or its own menu."),
    (r"Failed to boot both|load the kernel first", "GRUB cannot load the kernel or initramfs."),
    (r"in use from another system", "The pool was last used under another host id."),
    (r"Failed to load ZFS modules|Module zfs not found", "The initramfs has no ZFS module."),
    (r"ALERT! +ZFS=|mounting ZFS=|open .?/scripts/zfs", "The initramfs knows nothing of ZFS."),
    (
        r"no such pool|No pool imported|Failed to import pool",
        "The initramfs does not find the pool. It may lack the disk's driver.",
    ),
    (r"Unable to mount root fs", "The initramfs is missing or damaged."),
    (r"\(initramfs\) |dracut:/# ", "The initramfs could not mount the root."),
    (r"Kernel panic", "The kernel crashed."),
    (r"(?i:emergency mode)", "systemd went into emergency mode."),
    (rf"{REHEARSAL_PRODUCT} unmounted", "systemd is up, but / or /boot is not mounted from ZFS."),
)


def qemu_command(
    disks: tuple[RehearsedDisk, ...],
    machine: tuple[str, ...],
    socket: str,
    token: str,
) -> Command:
    """`machine` holds the options for the processor and the firmware."""
    return command(
        *(QEMU, "-nodefaults", "-no-user-config", "-machine", "q35,graphics=off", *machine),
        *("-m", MEMORY_MIB, "-nic", "none", "-display", "none", "-no-reboot"),
        *("-vga", "std", "-device", "virtio-rng-pci", "-device", "qemu-xhci"),
        *("-smbios", f"type=1,product={REHEARSAL_PRODUCT},serial={token}"),
        *("-chardev", f"socket,id=console,path={quoted(socket)}", "-serial", "chardev:console"),
        *(word for number, disk in enumerate(disks) for word in _disk_options(number, disk)),
    )


def quoted(value: str) -> str:
    return value.replace(",", ",,")


def _disk_options(number: int, disk: RehearsedDisk) -> tuple[str, ...]:
    """On the same kind of bus, so that a driver which the initramfs lacks is missed here too."""
    drivers = {"nvme": "nvme", "usb": "usb-storage", "virtio": "virtio-blk-pci"}
    fits_sata = disk.sector == 512 and number < _SATA_PORTS
    driver = drivers.get(disk.bus, f"ide-hd,bus=ide.{number}" if fits_sata else "nvme")
    sectors = f"logical_block_size={disk.sector},physical_block_size={disk.sector}"
    # With snapshot=on the disk is opened read-only, and writes go to a file that is thrown away.
    drive = f"if=none,id=disk{number},snapshot=on,format={disk.format},file={quoted(disk.path)}"
    device = f"{driver},drive=disk{number},serial=REHEARSED{number},bootindex={number},{sectors}"
    return "-drive", drive, "-device", device


def plain_text(console: str) -> str:
    without_moves = re.sub(r"\x1b\[\d+;0*1H", "\n", console)
    return _ESCAPES.sub("", without_moves).replace("\r", "")


def has_passed(text: str, token: str) -> bool:
    return f"{REHEARSAL_PRODUCT} passed {token}" in text


def has_stopped(text: str, token: str) -> bool:
    return bool(_STOPS.search(text)) or f"{REHEARSAL_PRODUCT} unmounted {token}" in text


def likely_cause(text: str) -> str | None:
    return next((f"{cause} {_REPAIR}" for sign, cause in _CAUSES if re.search(sign, text)), None)


def silence_cause(text: str, seconds: float) -> str:
    if re.search(r"\[ *\d+\.\d{6}\]|Begin: |systemd|Loading, please wait", text):
        return f"The system started, but was not up after {seconds:.0f} s. {_REPAIR}"
    return (
        f"The system gave no sign within {seconds:.0f} s. Either its boot loader hangs, or it "
        "lacks /etc/grub.d/09_zinstall, as does any system that zinstall did not convert."
    )
