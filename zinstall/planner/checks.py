"""What stands in the way of a conversion, or should be known before one."""

from collections.abc import Iterator

from zinstall.model.answers import Answers
from zinstall.model.disk import Disk
from zinstall.model.finding import Finding, blocker, gravest_first, note, warning
from zinstall.model.machine import Machine
from zinstall.model.paths import is_within
from zinstall.model.plan import Layout, Plan, Selection
from zinstall.model.smart import Ashift
from zinstall.model.text import size_text, some_of
from zinstall.model.transfer import Survey
from zinstall.planner import disks, pools
from zinstall.planner.datasets import optional_places
from zinstall.planner.mounts import COPYABLE
from zinstall.planner.partitions import usable_space

_BOOT_NEEDS = (
    *disks.SYSTEM_MOUNTS,
    *("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib/modules", "/usr/share", "/var/cache/debconf"),
    *("/bin", "/sbin", "/lib", "/lib64", "/boot/grub", "/etc/fstab", "/etc/passwd", "/etc/systemd"),
)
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
    """What holds whichever disk and options are chosen."""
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
                f"Run `dkms autoinstall -k {kernel.version}`; if ZFS is too old for that kernel, remove the kernel.",
            )
    if machine.secure_boot:
        yield warning(
            "secure-boot",
            "Converting under Secure Boot is untested.",
            "The ZFS module loads only if its key is enrolled (`mokutil --import /var/lib/dkms/mok.pub`).",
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
    layers = _layers(machine, "/")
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
    if "crypt" in _layers(machine, "/boot" if machine.mount_at("/boot") else "/"):
        yield blocker(
            "encrypted-boot",
            "/boot is encrypted, so its initramfs may hold keys, and the boot pool is in the clear.",
            "zinstall cannot convert such a system.",
        )


def _layers(machine: Machine, place: str) -> set[str]:
    """The kinds of block device between a mount and its disks."""
    mount = machine.mount_at(place)
    holders = [device for _, device in machine.devices_of(mount)] if mount else []
    return {d.kind for _, d in machine.devices() if any(inner in holders for inner in d.tree())}


def choice_findings(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    if answers.source.root != "/":
        yield blocker(
            "rescue-source",
            "zinstall converts only the system that it runs on.",
            'Boot that system, and set source.root to "/".',
        )
    if answers.pool.encryption == "luks":
        yield blocker(
            "luks", "zinstall cannot put the pool on LUKS.", 'Choose "native" encryption.'
        )
    yield from exclusion_findings(answers.source.exclude)
    mounts = {mount.target: mount for mount in selection.mounts}
    for target, wanted in answers.source.mounts.items():
        if target not in mounts:
            yield blocker(
                "unknown-mount",
                f"source.mounts names {target}, but nothing is mounted there.",
                "Mount it, or remove the key.",
            )
        elif mounts[target].treatment != wanted:
            yield blocker(
                "mount-choice",
                f'{target} cannot be set to "{wanted}": {mounts[target].reason}.',
                "Remove it from source.mounts.",
            )
    places = optional_places(machine, answers, selection.mounts)
    for path in answers.datasets.drop:
        if machine.folders.get(path, path) not in places:
            yield blocker(
                "unknown-dataset",
                f"datasets.drop names {path}, which has no optional dataset.",
                f"There are: {some_of(list(places), 12) or 'none'}.",
            )
    if answers.run.quiesce == "rescue" and (obstacle := rescue_obstacle(machine)):
        yield blocker(
            "rescue-unsafe",
            f"Rescue mode is not safe here: {obstacle}.",
            'Set run.quiesce to "services".',
        )
    yield from _consequences(machine, answers, selection)


def exclusion_findings(paths: tuple[str, ...]) -> Iterator[Finding]:
    for path in paths:
        if needed := next((place for place in _BOOT_NEEDS if is_within(place, path)), None):
            yield blocker(
                "exclude-essential",
                f"{path} cannot be left out: the system needs {needed}.",
                "Exclude something further down.",
            )


def rescue_obstacle(machine: Machine) -> str | None:
    if not machine.session.at_console:
        return "it ends SSH and desktop sessions, and you are not at a console"
    if not machine.session.root_password_usable:
        return "it asks for root's password, and that account is locked"
    return None


def _consequences(machine: Machine, answers: Answers, selection: Selection) -> Iterator[Finding]:
    copied = [mount for mount in selection.mounts if mount.treatment == "copy"]
    if answers.pool.encryption == "none":
        if secret := [m.target for m in copied if "crypt" in _layers(machine, m.target)]:
            yield warning(
                "decrypts",
                f"{some_of(secret)} is encrypted now, and its copy will not be.",
                "Choose native encryption to keep it so.",
            )
    elif machine.session.remote:
        yield warning(
            "remote-encryption",
            "The new system asks for its passphrase at every boot, before SSH starts.",
            "Go on only if you can reach this machine's console.",
        )
    if any(mount.filesystem == "btrfs" for mount in copied):
        yield warning(
            "btrfs-snapshots",
            "btrfs snapshots inside the copied folders are copied as ordinary files.",
            "Exclude their folders.",
        )
    if selection.swap_files:
        yield note(
            "swap-file",
            f"The swap file {some_of(selection.swap_files)} is skipped, as swap files do not work on ZFS.",
        )
    if selection.dispensable:
        yield warning(
            "stays-on-old-disk",
            f"{some_of(selection.dispensable)} stays on the old disk.",
            "It gets the nofail option, so that the new system boots without that disk.",
        )
    has_containers = any("docker" in folder or "container" in folder for folder in machine.folders)
    if has_containers and () < pools.version_of(machine, "zfsutils-linux") < (2, 2):
        yield warning(
            "containers",
            "Docker's and podman's overlay stores need ZFS 2.2.",
            "Install ZFS from backports first, or your containers will not start.",
        )


def disk_findings(
    machine: Machine, answers: Answers, disk: Disk, ashift: Ashift
) -> Iterator[Finding]:
    if (others := disks.other_systems(disk)) and not answers.target.erase_other_systems:
        yield blocker(
            "other-system",
            f"{disk.path} holds {' and '.join(others)}.",
            "If that is to be erased too, say so in the wizard, or with `erase_other_systems = true` under [target].",
        )
    if disk.smart and disk.smart.health in ("failing", "warning"):
        verdict = "is failing" if disk.smart.health == "failing" else "shows wear or damage"
        yield warning(
            "disk-health",
            f"{disk.path} {verdict}: {'; '.join(disk.smart.health_notes)}.",
            "Use another disk if you can.",
        )
    if disk.kind == "loop":
        yield warning(
            "loop-device",
            f"{disk.path} is an image file.",
            "Only a virtual machine can boot from it.",
        )
    if ashift.sector_mismatch:
        yield warning(
            "sector-mismatch",
            f"{disk.path} and its adapter disagree about the sector size.",
            "Its partitions will not be found on another port. Connect it the way it will stay.",
        )
    chosen = answers.pool.ashift
    if chosen != "auto" and 2**chosen < (disk.logical_sector or 512):
        yield blocker(
            "ashift",
            f"ashift {chosen} is smaller than the disk's {disk.logical_sector}-byte sectors.",
            f"Use {ashift.value}.",
        )
    elif chosen != "auto" and chosen < ashift.value:
        yield warning(
            "ashift",
            f"ashift {chosen} is below the detected {ashift.value}, and can never be changed.",
            "Too small a value makes writes slow.",
        )
    taken = pools.taken_pool_names(machine, [disk])
    names = {"name": answers.pool.name, "boot_name": answers.pool.boot_name}
    for key, name in names.items():
        if name in taken:
            free = pools.free_pool_name(name, {*taken, *names.values()})
            yield blocker(
                "pool-name",
                f"There is already a pool called {name} ({taken[name]}).",
                f'Set pool.{key} to "{free}".',
            )


def layout_findings(machine: Machine, layout: Layout, selection: Selection) -> Iterator[Finding]:
    copied = filter(None, map(machine.mount_at, layout.copied_mounts))
    used = sum({mount.number or mount.target: mount.used or 0 for mount in copied}.values())
    used -= machine.boot_used + sum(s.size for s in machine.swaps if s.path in selection.swap_files)
    room = usable_space(layout.disks[0].partition("rpool"))
    # With exclusions this figure says little, and the scan of the files decides.
    if not selection.exclude:
        yield from space_findings(used, room)
    if selection.swap_files or any(
        e.filesystem == "swap" and e.source in layout.retired for e in machine.fstab
    ):
        yield note(
            "no-swap",
            "The old swap space is not carried over, and hibernation is turned off.",
            "For swap on the new system, install systemd-zram-generator.",
        )
    yield note(
        "single-disk", "On one disk, ZFS detects damage but cannot repair it.", "Keep backups."
    )


def survey_findings(layout: Layout, survey: Survey) -> list[Finding]:
    needed = survey.needed - survey.sizes.get("/boot", 0)
    return [
        *space_findings(needed, usable_space(layout.disks[0].partition("rpool"))),
        *survey.findings,
    ]


def with_survey(plan: Plan, survey: Survey) -> Plan:
    """The scan's figures replace the estimate that was made from whole filesystems."""
    if plan.layout is None:
        return plan
    others = (f for f in plan.findings if f.code not in ("too-small", "nearly-full"))
    return plan.but(findings=gravest_first([*others, *survey_findings(plan.layout, survey)]))


def space_findings(needed: int, room: int) -> Iterator[Finding]:
    figures = f"the files need {size_text(needed)}, and the pool holds {size_text(room)}"
    if needed > room:
        yield blocker(
            "too-small",
            f"The target disk is too small: {figures}.",
            "Choose a larger disk, or exclude some paths.",
        )
    elif needed > room * 0.8:
        yield warning(
            "nearly-full",
            f"The pool will be over 80% full: {figures}.",
            "ZFS slows down as it fills.",
        )
