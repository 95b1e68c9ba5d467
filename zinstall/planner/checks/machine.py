"""What the machine itself rules out, whichever disk and options are chosen."""

from collections.abc import Iterator

from zinstall.model.finding import Finding, blocker, warning
from zinstall.model.machine import Machine
from zinstall.planner import disks
from zinstall.planner.mounts import COPYABLE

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


def machine_findings(machine: Machine) -> Iterator[Finding]:
    system = machine.distribution
    if (system.id, system.version) != ("debian", "13"):
        yield warning("untested-distribution", f"Converting {system.name} is untested.", _FALLBACK)
    if not machine.session.is_root:
        yield warning(
            "not-root", "Without root, zinstall can look but not convert.", "Use sudo to convert."
        )
    for name, cause in machine.unknown.items():
        level = blocker if machine.session.is_root else warning
        yield level(
            "probe-failed",
            f"The machine's {name} could not be read: {cause}",
            "Mend that, then try again.",
        )
    yield from _boot_findings(machine)
    yield from _source_findings(machine)
    if machine.session.on_battery:
        yield warning(
            "battery",
            "The machine is running on its battery.",
            "Plug it in: a conversion can take hours.",
        )


def _boot_findings(machine: Machine) -> Iterator[Finding]:
    if not machine.has_systemd:
        yield blocker(
            "no-systemd",
            "This system was not started by systemd.",
            "Run zinstall on the installed system itself, not in a container or chroot.",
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
    elif "initramfs-tools" not in machine.packages:
        yield blocker(
            "no-initramfs-tools",
            "This system does not use initramfs-tools.",
            "zinstall cannot set up dracut.",
        )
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
        elif has_dkms and kernel.has_headers:
            yield blocker(
                "kernel-without-zfs",
                f"ZFS has not been built for the newest kernel, {kernel.version}.",
                f"Run `dkms autoinstall -k {kernel.version}`; if ZFS is too old for that kernel, "
                "remove the kernel.",
            )
    if machine.secure_boot:
        yield warning(
            "secure-boot",
            "Converting under Secure Boot is untested.",
            "The ZFS module loads only if its key is enrolled (`mokutil --import "
            "/var/lib/dkms/mok.pub`).",
        )
    if machine.zfs.imports_by_scan:
        yield blocker(
            "import-scan",
            "This system imports every pool it sees at boot, and would mount the copy over itself.",
            "Run `systemctl disable zfs-import-scan`, and list your pools in zpool.cache instead.",
        )


def _source_findings(machine: Machine) -> Iterator[Finding]:
    for place in disks.SYSTEM_MOUNTS:
        mount = machine.mount_at(place)
        if mount is None:
            if any(entry.target == place for entry in machine.fstab):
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
                "Run zinstall on the installed system itself.",
            )
    root = machine.mount_at("/")
    if root is None or root.filesystem not in COPYABLE:
        return
    layers = layers_under(machine, "/")
    if not layers:
        yield blocker(
            "source-disk",
            f"The disk behind / ({root.source}) cannot be found.",
            "Without it, zinstall cannot tell which disks are safe to erase.",
        )
    elif unusual := sorted((layers | {root.filesystem}) - {"disk", "part", "ext4"}):
        yield warning(
            "untested-source",
            f"Converting a system on {' and '.join(unusual)} is untested.",
            _FALLBACK,
        )
    if "crypt" in layers_under(machine, "/boot" if machine.mount_at("/boot") else "/"):
        yield blocker(
            "encrypted-boot",
            "/boot is encrypted, so its initramfs may hold keys, and the boot pool is in the "
            "clear.",
            "zinstall cannot convert such a system.",
        )


def layers_under(machine: Machine, place: str) -> set[str]:
    """The kinds of block device between a mount and its disks."""
    mount = machine.mount_at(place)
    holders = [device for _, device in machine.devices_of(mount)] if mount else []
    return {d.kind for _, d in machine.devices() if any(inner in holders for inner in d.tree())}
