"""What the machine itself rules out, whichever disk and options are chosen."""

from collections.abc import Iterator

from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import Machine
from zinstall.model.systems import COPYABLE, NO_ZFS_ADVICE, SYSTEM_MOUNTS, is_live_root
from zinstall.planner.checks.boot import firmware_findings, other_loader_findings, setup_findings
from zinstall.planner.storage import disks, pools

_PROVEN_SOURCES = {"disk", "part", "lvm", "crypt", "raid1", "ext4", "xfs", "btrfs"}
_MEND = "Mend that, then try again."
_FALLBACK = "The old disk stays bootable: keep it until you are sure of the new one."


def unsupported_system(machine: Machine) -> Finding | None:
    """When this finds something, nothing else is worth saying."""
    system = machine.distribution
    if machine.architecture != "x86_64":
        return blocker(
            "architecture",
            f"This machine is {machine.architecture}.",
            "zinstall converts amd64 systems only.",
        )
    if system.id != "debian" and not {"debian", "ubuntu"} & set(system.like):
        return blocker(
            "distribution", f"This system is {system.name}.", "zinstall converts Debian only."
        )
    if system.id == "debian" and system.version.isdigit() and int(system.version) < 12:
        return blocker("distribution", f"{system.name} is too old.", "Upgrade to Debian 13 first.")
    return None


def _unread_text(name: str, cause: str) -> str:
    return f"The machine's {name.replace('_', ' ')} could not be read: {cause.rstrip('.')}."


def unread_findings(machine: Machine) -> tuple[Finding, ...]:
    """When this finds something, all other findings would rest on a guess."""
    unread = {
        name: cause
        for name, cause in machine.unknown.items()
        # Without root, a look at the plan is still of use.
        if machine.session.is_root or name in ("session", "mounts", "disks")
    }
    found = [blocker("probe-failed", _unread_text(*probe), _MEND) for probe in unread.items()]
    if not found and machine.mount_at("/") is None:
        advice = "zinstall does not run in a chroot. Record the machine with `zinstall probe`."
        return (blocker("no-root", "The machine has nothing mounted on /.", advice),)
    return tuple(found)


def machine_findings(machine: Machine) -> Iterator[Finding]:
    system = machine.distribution
    if system.id != "debian" or system.version not in ("12", "13"):
        yield warning("untested-distribution", f"Converting {system.name} is untested.", _FALLBACK)
    if not machine.session.is_root:
        yield warning(
            "not-root", "Without root, zinstall can look but not convert.", "Use sudo to convert."
        )
    if unread := unread_findings(machine):
        yield from unread
        return
    for name, cause in machine.unknown.items():
        yield warning("probe-failed", _unread_text(name, cause), _MEND)
    yield from _rescue_findings(machine) if machine.rescue else ()
    yield from _boot_findings(machine)
    yield from _source_findings(machine)
    if machine.session.on_battery:
        yield warning(
            "battery",
            "The machine is running on its battery.",
            "Plug it in: a conversion can take hours.",
        )


def is_rescue_system(machine: Machine) -> bool:
    """Whether what runs is a live medium, and so not itself something to convert."""
    root = machine.mount_at("/")
    return machine.rescue is None and is_live_root(root.filesystem if root else None)


def _rescue_findings(machine: Machine) -> Iterator[Finding]:
    version = pools.parse_version(machine.zfs.version)
    if not version or "zpool" not in machine.programs:
        yield blocker(
            "rescue-zfs",
            "This rescue system has no ZFS.",
            NO_ZFS_ADVICE,
        )
    elif version < pools.OLDEST_ZFS:
        yield blocker(
            "rescue-zfs",
            f"This rescue system's ZFS, {machine.zfs.version}, is too old.",
            "Start one with ZFS 2.1 or newer.",
        )
    if "udevadm" not in machine.programs:
        yield blocker(
            "rescue-udev",
            "This rescue system has no udev, so its disks have no lasting names.",
            "Install and start udev or eudev.",
        )


def _boot_findings(machine: Machine) -> Iterator[Finding]:
    if not machine.has_systemd:
        yield blocker(
            "no-systemd",
            "This system is not started by systemd.",
            "zinstall needs that, and does not run in a container or chroot.",
        )
    if not machine.kernels:
        yield blocker(
            "no-kernel",
            "There is no kernel in /boot.",
            "Mount /boot, or install linux-image-amd64.",
        )
    elif "grub2-common" not in machine.packages:
        yield blocker(
            "no-grub",
            "This system does not boot with GRUB.",
            "zinstall sets up no other boot loader.",
        )
    elif not {"initramfs-tools", "dracut"} & machine.packages.keys():
        yield blocker(
            "no-initramfs-tools",
            "This system uses neither initramfs-tools nor dracut.",
            "Install one of them.",
        )
    else:
        yield from setup_findings(machine)
    yield from firmware_findings(machine)
    yield from other_loader_findings(machine)
    has_dkms = "zfs-dkms" in machine.packages
    for kernel in machine.kernels:
        if kernel.has_zfs:
            continue
        if kernel is not machine.kernels[-1]:
            yield warning(
                "old-kernel",
                f"The older kernel {kernel.version} has no ZFS module.",
                "Unless you install its headers, it will not boot the new system.",
            )
        elif has_dkms and kernel.has_headers and not machine.rescue:
            yield blocker(
                "kernel-without-zfs",
                f"ZFS has not been built for the newest kernel, {kernel.version}.",
                f"Run `dkms autoinstall -k {kernel.version}`. If ZFS is too old for that kernel, "
                + (
                    "start an older one, and remove this one."
                    if len(machine.kernels) > 1
                    else "install a newer ZFS, as from backports."
                ),
            )
    if machine.checks_modules and (machine.rescue or not machine.zfs.loaded):
        yield note(
            "secure-boot",
            "Under Secure Boot, the ZFS module loads only if its key is enrolled.",
            "If it is not, the run waits for you to do that, which takes a reboot at the console.",
        )
    if machine.zfs.imports_by_scan:
        yield blocker(
            "import-scan",
            "This system imports every pool it sees at boot, and would mount the copy over itself.",
            "Run `systemctl disable zfs-import-scan`, and list your pools in zpool.cache instead.",
        )


def _source_findings(machine: Machine) -> Iterator[Finding]:
    for place in SYSTEM_MOUNTS:
        mount = machine.mount_at(place)
        if mount is None:
            if machine.rescue and (cause := machine.rescue.unmounted.get(place)):
                yield blocker(
                    "not-mounted", f"{place} cannot be copied: {cause}.", "The system needs it."
                )
            elif any(entry.target == place for entry in machine.fstab):
                yield blocker(
                    "not-mounted",
                    f"{place} is in /etc/fstab but not mounted.",
                    f"Run `mount {place}`.",
                )
        elif mount.filesystem == "zfs":
            yield blocker(
                "already-zfs", f"{place} is already on ZFS.", "There is nothing to convert."
            )
            return
        elif mount.filesystem not in COPYABLE:
            yield blocker(
                "source-filesystem",
                f"{place} is on {mount.filesystem}, which zinstall cannot convert.",
                "From a rescue shell, name one of the systems that `zinstall systems` lists.",
            )
    root = machine.mount_at("/")
    if root is None or root.filesystem not in COPYABLE:
        return
    layers = {device.kind for device in disks.stack_under(machine, "/")}
    if not layers:
        yield blocker(
            "source-disk",
            f"The disk behind / ({root.source}) cannot be found.",
            "Without it, zinstall cannot tell which disks are safe to erase.",
        )
    elif unusual := sorted((layers | {root.filesystem}) - _PROVEN_SOURCES):
        yield warning(
            "untested-source",
            f"Converting a system on {' and '.join(unusual)} is untested.",
            _FALLBACK,
        )
