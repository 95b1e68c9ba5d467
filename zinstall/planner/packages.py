"""What a conversion needs installed, and on which side."""

from collections.abc import Iterator

from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.machine import Firmware, Machine
from zinstall.model.plan import Packages

LOADER_PACKAGES: dict[Firmware, str] = {"uefi": "grub-efi-amd64-bin", "bios": "grub-pc-bin"}
_TOOLS = {"zpool": "zfsutils-linux", "sgdisk": "gdisk", "mkfs.vfat": "dosfstools", "rsync": "rsync"}
_CONSENT = (
    "Allow it in the wizard, with `install = true` under [prerequisites], or with "
    "--install-missing; or install the packages yourself."
)


def missing_packages(machine: Machine) -> Packages:
    installed = machine.packages
    host = [package for program, package in _TOOLS.items() if program not in machine.programs]
    running = next((k for k in machine.kernels if k.version == machine.running_kernel), None)
    if not machine.zfs.loaded and not (running and running.has_zfs):
        wanted = ("zfs-dkms", f"linux-headers-{machine.running_kernel}")
        host += [package for package in wanted if package not in installed]
    if "zfsutils-linux" in host:
        host.append("zfs-zed")

    # On the old system these would rebuild the initramfs that the user falls back on.
    target = ["zfs-initramfs", LOADER_PACKAGES[machine.firmware]]
    if machine.kernels and not (newest := machine.kernels[-1]).has_zfs:
        target += ["zfs-dkms", f"linux-headers-{newest.version}"]
    optional = ["efibootmgr"] if machine.firmware == "uefi" else []
    if "zfs-dkms" in (*installed, *host):
        # Without the headers metapackage, the next kernel arrives without ZFS.
        flavours = (
            name.removeprefix("linux-image-")
            for name in installed
            if name.startswith("linux-image-")
        )
        optional += [f"linux-headers-{flavour}" for flavour in flavours if not flavour[0].isdigit()]

    def absent(packages: list[str]) -> tuple[str, ...]:
        return tuple(name for name in packages if name not in installed and name not in host)

    needs_contrib = any(name.startswith("zfs") for name in (*host, *absent(target)))
    return Packages(
        host=tuple(host),
        target=absent(target),
        target_optional=absent(optional),
        enable_contrib=needs_contrib and not machine.has_contrib,
    )


def describe_packages(packages: Packages) -> list[str]:
    lines = []
    if packages.enable_contrib:
        lines.append("Debian's contrib section, which holds ZFS, in apt's sources")
    if packages.host:
        lines.append(f"on this system: {', '.join(packages.host)}")
    if packages.target or packages.target_optional:
        lines.append(f"in the copy only: {', '.join(packages.target + packages.target_optional)}")
    return lines


def package_findings(packages: Packages, consent: bool) -> Iterator[Finding]:
    summary = "; ".join(describe_packages(packages))
    if consent and summary:
        yield note(
            "install", f"To be installed: {summary}.", "All is fetched before a disk is erased."
        )
    elif packages.host or packages.target:
        yield blocker("packages-missing", f"Missing: {summary}.", _CONSENT)
    elif packages.target_optional:
        costs = [
            "the firmware gets no entry for the new disk"
            if name == "efibootmgr"
            else "the next kernel upgrade will come without ZFS and will not boot"
            for name in packages.target_optional
        ]
        missing = ", ".join(packages.target_optional)
        yield warning(
            "packages-advised",
            f"Without {missing}, {' and '.join(dict.fromkeys(costs))}.",
            _CONSENT,
        )
