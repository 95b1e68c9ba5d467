"""What a conversion needs installed, and on which side."""

from collections.abc import Iterator
from typing import NamedTuple

from zinstall.model.answers import Answers, Encryption, Upkeep
from zinstall.model.finding import Finding, blocker, note, warning
from zinstall.model.job import Job, Packages
from zinstall.model.layout import Layout
from zinstall.model.machine import Firmware, Machine
from zinstall.planner.kernel_packages import headers_metapackages, headers_of, is_for_one_kernel
from zinstall.planner.storage.pools import version_of
from zinstall.planner.upkeep import upkeep_packages

LOADER_PACKAGES: dict[Firmware, str] = {"uefi": "grub-efi-amd64-bin", "bios": "grub-pc-bin"}
SIGNING_TOOLS = ("mokutil", "openssl")
_TOOLS = {"sgdisk": "gdisk", "mkfs.vfat": "dosfstools", "rsync": "rsync"}
_CONSENT = (
    "Allow it in the wizard, with `install = true` under [prerequisites], or with "
    "--install-missing; or install the packages yourself."
)


class Storage(NamedTuple):
    """The choices that decide which packages are needed."""

    encryption: Encryption = "none"
    swap: str = "none"
    disks: int = 1

    @classmethod
    def chosen(cls, answers: Answers) -> "Storage":
        """`answers` are settled."""
        encryption, swap = answers.pool.encryption or "none", answers.swap.kind or "none"
        return cls(encryption, swap, len(answers.target.disks))

    @classmethod
    def planned(cls, layout: Layout) -> "Storage":
        swap = layout.swap.kind if layout.swap else "none"
        return cls(layout.encryption, swap, len(layout.disks))


def uses_dracut(machine: Machine) -> bool:
    return "dracut" in machine.packages and "initramfs-tools" not in machine.packages


def missing_tools(machine: Machine, storage: Storage) -> dict[str, str]:
    """Programs that the running system lacks, with their Debian packages."""
    tools = _TOOLS | ({"cryptsetup": "cryptsetup-bin"} if storage.encryption == "luks" else {})
    return {name: package for name, package in tools.items() if name not in machine.programs}


def storage_packages(machine: Machine, storage: Storage) -> list[str]:
    """What a system needs to start on this storage."""
    wanted = []
    if storage.encryption == "luks" or (storage.encryption, storage.swap) == (
        "native",
        "partition",
    ):
        wanted.append("cryptsetup")
        if version_of(machine, "systemd") >= (256, 0):
            wanted.append("systemd-cryptsetup")
    if storage.encryption == "luks" and not uses_dracut(machine):
        wanted += ["cryptsetup-initramfs", "keyutils"]
    if storage.swap == "partition" and storage.disks > 1:
        wanted.append("mdadm")
    if storage.swap == "zram":
        wanted.append("systemd-zram-generator")
    return wanted


def _host_packages(machine: Machine, storage: Storage) -> list[str]:
    tools = list(missing_tools(machine, storage).values())
    if machine.rescue:
        return tools if machine.rescue.has_apt else []
    running = next((k for k in machine.kernels if k.version == machine.running_kernel), None)
    if not machine.zfs.loaded and not (running and running.has_zfs):
        wanted = ["zfs-dkms", *(SIGNING_TOOLS if machine.checks_modules else ())]
        wanted += [headers_of(machine.running_kernel)] * (not (running and running.has_headers))
        tools += [package for package in wanted if package not in machine.packages]
    return tools if "zpool" in machine.programs else ["zfsutils-linux", *tools, "zfs-zed"]


def missing_packages(machine: Machine, storage: Storage, upkeep: Upkeep | None = None) -> Packages:
    host = _host_packages(machine, storage)
    # Installed on a running system, they arrive in the copy along with everything else.
    present = {*machine.packages, *([] if machine.rescue else host)}
    # On the old system these would rebuild the initramfs that the user falls back on.
    target = [
        "zfs-dracut" if uses_dracut(machine) else "zfs-initramfs",
        LOADER_PACKAGES[machine.firmware],
        *storage_packages(machine, storage),
    ]
    if machine.rescue and "zfsutils-linux" not in present:
        target += ["zfsutils-linux", "zfs-zed"]
    if machine.kernels and not (newest := machine.kernels[-1]).has_zfs:
        target += ["zfs-dkms", *[headers_of(newest.version)] * (not newest.has_headers)]
        target += SIGNING_TOOLS if machine.checks_modules else ()
    if machine.secure_boot:
        target += ["shim-signed", "grub-efi-amd64-signed"]
    target += [name for name in upkeep_packages(upkeep or Upkeep()) if name not in target]
    optional = ["efibootmgr"] if machine.firmware == "uefi" else []
    if "zfs-dkms" in (*present, *target):
        optional += headers_metapackages(machine)

    def absent(packages: list[str]) -> tuple[str, ...]:
        return tuple(name for name in packages if name not in present)

    needs_contrib = any(name.startswith("zfs") for name in (*host, *absent(target)))
    return Packages(
        host=tuple(host),
        target=absent(target),
        target_optional=absent(optional),
        enable_contrib=needs_contrib and not machine.has_contrib,
    )


def for_present_kernels(job: Job, machine: Machine) -> Packages:
    """The consent to a kernel's headers holds for the kernels that have come since."""
    agreed = job.packages
    if not any(
        name == "zfs-dkms" or is_for_one_kernel(name) for name in agreed.host + agreed.target
    ):
        return agreed
    lacking = missing_packages(machine, Storage.planned(job.layout), job.layout.upkeep)

    def renewed(names: tuple[str, ...], needed: tuple[str, ...]) -> tuple[str, ...]:
        others = (name for name in names if not is_for_one_kernel(name))
        return (*others, *filter(is_for_one_kernel, needed))

    return agreed.but(
        host=renewed(agreed.host, lacking.host), target=renewed(agreed.target, lacking.target)
    )


def describe_packages(packages: Packages) -> list[str]:
    lines = []
    if packages.enable_contrib:
        lines.append("in apt's sources: Debian's contrib section, which holds ZFS")
    if packages.host:
        lines.append(f"on this system: {', '.join(packages.host)}")
    if packages.target or packages.target_optional:
        lines.append(f"in the copy only: {', '.join(packages.target + packages.target_optional)}")
    if any(name.startswith("linux-headers-") for name in packages.target_optional):
        lines.append("in the copy only: the current kernel, if apt has those headers only with it")
    return lines


def tool_findings(machine: Machine, storage: Storage) -> Iterator[Finding]:
    if machine.rescue and not machine.rescue.has_apt and (tools := missing_tools(machine, storage)):
        yield blocker(
            "tools-missing",
            f"This rescue system lacks {', '.join(tools)}.",
            "Install that with its own package manager.",
        )


def package_findings(packages: Packages, consent: bool) -> Iterator[Finding]:
    summary = "; ".join(describe_packages(packages))
    if consent and summary:
        yield note(
            "install", f"To be installed {summary}.", "All is fetched before a disk is erased."
        )
    elif packages.host or packages.target:
        yield blocker("packages-missing", f"Missing {summary}.", _CONSENT)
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
