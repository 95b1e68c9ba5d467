"""What would fail when the disks are made bootable, which is long after they are erased."""

from collections.abc import Iterable, Iterator

from zinstall.model.finding import Finding, blocker
from zinstall.model.job import Job
from zinstall.model.layout import Layout
from zinstall.model.machine import GRUB_PLATFORMS, BootSetup, Firmware, Machine
from zinstall.model.paths import is_within, is_within_any
from zinstall.model.text import some_of
from zinstall.planner.boot.menu import MENU_SCRIPTS
from zinstall.planner.packages import LOADER_PACKAGES, uses_dracut
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.planner.upkeep import upkeep_commands

OTHER_LOADERS = ("systemd-boot", "refind")
_IMAGE_TOOLS = {True: ("dracut", "lsinitrd"), False: ("update-initramfs", "unmkinitramfs")}
_NEEDED_OPTIONS = ("--target", "--efi-directory", "--bootloader-id", "--no-nvram")
_REMOVABLE_OPTIONS = ("--force-extra-removable", "--no-extra-removable")
_ZFS_TARGETS = ("zfs.target", "zfs-import.target")


def removable_by_default(machine: Machine) -> bool:
    """Ubuntu's grub-install fills the removable path unasked, and has no option to ask with."""
    if machine.boot_setup is None:
        return "ubuntu" in machine.packages.get("grub2-common", "")
    return "--no-extra-removable" in machine.boot_setup.grub_options


def firmware_findings(machine: Machine) -> Iterator[Finding]:
    # Debian's installer chooses that package by the firmware's width.
    bits = machine.firmware_bits or (32 if "grub-efi-ia32" in machine.packages else 64)
    if machine.firmware == "uefi" and bits != 64:
        yield blocker(
            "uefi-32-bit",
            f"This machine's UEFI is {bits}-bit, and could not start the new disk.",
            "zinstall sets up GRUB for 64-bit UEFI and for BIOS only.",
        )


def other_loader_findings(machine: Machine) -> Iterator[Finding]:
    """Each upgrade of such a package installs it on the EFI partition, and puts it first."""
    started_by = machine.boot_setup.started_by.lower() if machine.boot_setup else ""
    for name in OTHER_LOADERS:
        if started_by.startswith(name):
            yield blocker(
                "no-grub",
                f"This system boots with {name}, and zinstall sets up only GRUB.",
                "Change to that first: `apt-get install grub-efi-amd64`, `grub-install` and "
                f"`update-grub`. Once GRUB has started the system, run `apt-get purge {name}`.",
            )
        elif name in machine.packages:
            yield blocker(
                "other-loader",
                f"{name} is installed, and its next upgrade would displace GRUB on the ZFS disks.",
                f"If GRUB is what starts this system, run `apt-get purge {name}`.",
            )


def setup_findings(machine: Machine) -> Iterator[Finding]:
    if (setup := machine.boot_setup) is None:
        return
    unused = _IMAGE_TOOLS[not uses_dracut(machine)]
    if lacking := [name for name in setup.lacking if name not in unused]:
        yield blocker(
            "boot-tools",
            f"The new system needs {some_of(lacking, 10)} to boot, which is missing or broken.",
            "Install or reinstall the package that has it.",
        )
    if not set(MENU_SCRIPTS) & set(setup.menu_scripts):
        yield blocker(
            "grub-menu",
            "/etc/grub.d/10_linux is missing or not executable, so GRUB would list no kernel.",
            "Put it back, as Debian ships it, and run `update-grub`.",
        )
    for path, complaint in setup.syntax_errors.items():
        yield blocker(
            "grub-settings", f"`update-grub` would fail on {path}: {complaint}.", "Correct that."
        )
    for path in setup.overriding_settings:
        yield blocker(
            "grub-settings",
            f"{path} is read after zinstall's settings, and would replace their kernel line.",
            "Give it a name that sorts before zz-zinstall.cfg.",
        )
    if not is_within(setup.grub_folder, "/boot") or is_within_any(setup.grub_folder, EFI_MOUNTS):
        yield blocker(
            "grub-folder",
            f"/boot/grub leads to {setup.grub_folder}, which will not be on the boot pool.",
            "Make it a folder in /boot.",
        )


def loader_findings(
    machine: Machine, loaders: Iterable[Firmware], coming: Iterable[str] = ()
) -> Iterator[Finding]:
    """`coming` has the packages that are yet to be installed."""
    if (setup := machine.boot_setup) is None or "grub-install" in setup.lacking:
        return
    for loader in loaders:
        package, platform = LOADER_PACKAGES[loader], GRUB_PLATFORMS[loader]
        if platform not in setup.grub_platforms and package not in coming:
            message = f"The system's GRUB has no ZFS module for {platform}."
            yield blocker("grub-platform", message, f"Install or reinstall {package}.")
        if loader == "uefi" and (unknown := _unknown_options(setup)):
            message = f"The system's grub-install does not know {', '.join(unknown)}."
            yield blocker("grub-options", message, "zinstall needs Debian's or Ubuntu's GRUB.")


def _unknown_options(setup: BootSetup) -> list[str]:
    is_known = any(option in setup.grub_options for option in _REMOVABLE_OPTIONS)
    needed = (*_NEEDED_OPTIONS, *_REMOVABLE_OPTIONS[: not is_known])
    return [option for option in needed if option not in setup.grub_options]


def conversion_findings(machine: Machine, job: Job, coming: Iterable[str]) -> list[Finding]:
    if (setup := machine.boot_setup) is None:
        return []
    findings, packages = list(loader_findings(machine, job.layout.loaders, coming)), job.packages
    enabled = {*_ZFS_TARGETS, *(word for each in upkeep_commands(job.layout) for word in each.argv)}
    if masked := [unit for unit in setup.masked_units if unit in enabled]:
        message = f"{some_of(masked)} is masked, and the new system needs it."
        findings.append(blocker("masked", message, f"Run `systemctl unmask {' '.join(masked)}`."))
    # Installing on a running system finishes them first, and fails in good time if it cannot.
    is_mended = packages.host and not job.origin.rescue
    if setup.unfinished_packages and packages.target + packages.target_optional and not is_mended:
        findings.append(
            blocker(
                "dpkg-unfinished",
                f"dpkg has not finished {some_of(setup.unfinished_packages)}, so nothing could be "
                "installed in the copy.",
                "Wait for it if it is running. Otherwise run `dpkg --configure -a` in that system.",
            )
        )
    return findings


def attach_findings(machine: Machine, layout: Layout) -> list[Finding]:
    """The system's tools and settings may have changed since its conversion."""
    return [*setup_findings(machine), *loader_findings(machine, layout.loaders)]
