"""The commands of each node. The review shows them and the steps run them."""

from collections.abc import Iterable

from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.paths import RUNTIME_FOLDER, STATE_FOLDER, TARGET_ROOT
from zinstall.model.plan import (
    LABEL_PREFIX,
    Dataset,
    Layout,
    PoolPlan,
    Selection,
    Stage,
    TargetDisk,
)
from zinstall.model.transfer import rsync_command
from zinstall.planner.volumes import plan_volumes

PACKAGE_FOLDER = f"{STATE_FOLDER}/packages"
RULES_FILE = f"{RUNTIME_FOLDER}/rsync-rules"
APT_INSTALL = (
    *("apt-get", "install", "--yes", "--no-install-recommends", "--no-remove"),
    *(
        "-o",
        "DPkg::Lock::Timeout=300",
        "-o",
        "Dpkg::Options::=--force-confold",
        "-o",
        "Dpkg::Use-Pty=0",
    ),
)
_TYPE_CODES = {"bios": "EF02", "efi": "EF00", "bpool": "BE00", "rpool": "BF00"}


def install_on_host(layout: Layout) -> Command:
    return command(*APT_INSTALL, *layout.packages.host)


def install_in_copy(files: Iterable[str]) -> Command:
    # With no sources, apt can use only the files that were fetched before the disk was erased.
    offline = (
        "Dir::Etc::SourceList=/dev/null",
        "Dir::Etc::SourceParts=-",
        "Dir::Cache::pkgcache=",
        "Dir::Cache::srcpkgcache=",
    )
    options = (word for option in offline for word in ("-o", option))
    return command(*APT_INSTALL, *options, *files, root=TARGET_ROOT)


def erase(disk: Disk) -> list[Command]:
    # Partitions first: ZFS, LVM and md labels outlive the table that pointed to them.
    devices = [*(child.path for child in disk.children), disk.path]
    return [command("wipefs", "--all", *devices), command("sgdisk", "--zap-all", disk.path)]


def create_partitions(target: TargetDisk, device: str) -> Command:
    options = []
    for partition in target.partitions:
        number, first = partition.number, partition.start // target.sector
        options += [
            f"--new={number}:{first}:{first + partition.size // target.sector - 1}",
            f"--typecode={number}:{_TYPE_CODES[partition.role]}",
            f"--change-name={number}:{LABEL_PREFIX}{partition.role}",
            f"--partition-guid={number}:{partition.guid}",
        ]
    return command("sgdisk", *options, device)


def prepare_partitions(target: TargetDisk) -> list[Command]:
    return [
        command("wipefs", "--all", *(partition.path for partition in target.partitions)),
        # One sector per cluster, or 512 MiB has too few clusters for FAT32 on a 4Kn disk.
        command(
            *("mkfs.vfat", "-F", "32", "-s", "1", "-n", "EFI", "-i", target.efi_volume_id),
            target.partition("efi").path,
        ),
    ]


def _settings(flag: str, values: dict[str, str]) -> list[str]:
    return [word for name, value in values.items() for word in (flag, f"{name}={value}")]


def create_pool(layout: Layout, pool: PoolPlan) -> Command:
    # -R also keeps the pool out of the old system's zpool.cache.
    return command(
        *(
            "zpool",
            "create",
            "-f",
            "-R",
            TARGET_ROOT,
            "-m",
            "/" if pool.role == "rpool" else "/boot",
        ),
        *_settings("-o", pool.options),
        *_settings("-O", pool.properties),
        pool.name,
        *(disk.partition(pool.role).path for disk in layout.disks),
    ).but(wants_passphrase="encryption" in pool.properties)


def import_pool(layout: Layout, pool: PoolPlan, guid: str) -> Command:
    devices = (word for disk in layout.disks for word in ("-d", disk.partition(pool.role).path))
    return command("zpool", "import", "-f", "-N", "-R", TARGET_ROOT, *devices, guid)


def create_dataset(dataset: Dataset) -> Command:
    inherited = "/" + dataset.name.partition("/")[2]
    # Below /root, the parent's own mount point already differs from its name.
    explicit = dataset.mountpoint and (
        dataset.mountpoint != inherited or "/home/root/" in inherited
    )
    mountpoint = {"mountpoint": dataset.mountpoint or ""} if explicit else {}
    return command(
        "zfs", "create", "-u", *_settings("-o", dataset.properties | mountpoint), dataset.name
    )


def snapshot(pool: PoolPlan, name: str) -> Command:
    return command("zfs", "snapshot", "-r", f"{pool.name}@{name}")


def export(pool: PoolPlan) -> Command:
    return command("zpool", "export", pool.name)


def build_initramfs(kernel: str) -> Command:
    return command("update-initramfs", "-c", "-k", kernel, root=TARGET_ROOT)


def update_grub() -> Command:
    return command("update-grub", root=TARGET_ROOT)


def install_loaders(layout: Layout, device: str) -> list[Command]:
    options = {
        # Left to itself, grub-install repoints the firmware's entry for the old system.
        "uefi": (
            "--target=x86_64-efi",
            "--efi-directory=/boot/efi",
            f"--bootloader-id={layout.os_name}",
            "--no-nvram",
            "--force-extra-removable",
        ),
        "bios": ("--target=i386-pc", device),
    }
    return [
        command("grub-install", *options[loader], root=TARGET_ROOT) for loader in layout.loaders
    ]


def create_firmware_entry(layout: Layout, device: str, loader: str) -> Command:
    return command(
        *("efibootmgr", "--quiet", "--create-only", "--disk", device),
        *("--part", layout.disks[0].partition("efi").number),
        *("--label", layout.firmware_label, "--loader", loader.replace("/", "\\")),
        root=TARGET_ROOT,
    )


def plan_stages(
    layout: Layout, selection: Selection, disk: Disk, kernels: list[str]
) -> tuple[Stage, ...]:
    target, packages = layout.disks[0], layout.packages
    copy = [rsync_command(volume, RULES_FILE) for volume in plan_volumes(layout, selection)]
    boot = [*map(build_initramfs, kernels), update_grub(), *install_loaders(layout, disk.path)]
    if names := packages.target + packages.target_optional:
        boot.insert(0, install_in_copy(f"{PACKAGE_FOLDER}/{name}_VERSION.deb" for name in names))
    if layout.firmware == "uefi":
        boot.append(create_firmware_entry(layout, disk.path, f"/EFI/{layout.os_name}/LOADER.efi"))
    stages = {
        "prerequisites": [
            *([install_on_host(layout)] if packages.host else []),
            command("modprobe", "zfs"),
        ],
        "partition": [
            *erase(disk),
            create_partitions(target, disk.path),
            *prepare_partitions(target),
        ],
        "pools": [create_pool(layout, pool) for pool in layout.pools],
        "datasets": [create_dataset(dataset) for dataset in layout.datasets],
        "copy": copy,
        "quiesce": [command("systemctl", "stop", "--", "WRITING_SERVICES")]
        if layout.run.quiesce == "services"
        else [],
        "final-copy": copy,
        "verify": [snapshot(pool, "copied") for pool in layout.pools],
        "boot": boot,
        "audit": [],
        "snapshot": [snapshot(pool, "install") for pool in layout.pools],
        "export": [export(pool) for pool in reversed(layout.pools)],
    }
    return tuple(Stage(node=node, commands=tuple(commands)) for node, commands in stages.items())
