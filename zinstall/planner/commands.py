"""The commands that change a disk. The review shows them and the steps run them."""

from collections.abc import Iterable

from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.disk import Disk
from zinstall.model.job import AttachJob
from zinstall.model.layout import LABEL_PREFIX, Dataset, Layout, PoolPlan, TargetDisk
from zinstall.model.paths import RUNTIME_FOLDER, STATE_FOLDER, TARGET_ROOT
from zinstall.planner.source.mount_options import early_properties

# apt fails if the release that its settings prefer is not among its sources.
ANY_RELEASE = "APT::Default-Release="
PACKAGE_FOLDER = f"{STATE_FOLDER}/packages"
RULES_FILE = f"{RUNTIME_FOLDER}/rsync-rules"
BOOT_CODE_BYTES = 440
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
# Not the type for swap, which systemd would use by itself, unencrypted.
_TYPE_CODES = {"bios": "EF02", "efi": "EF00", "bpool": "BE00", "swap": "8300", "rpool": "BF00"}
_SWAP_ARRAY_NAME = f"{LABEL_PREFIX}swap"


def update_package_lists() -> Command:
    return command("apt-get", "update", "--error-on=any")


def finish_pending_packages() -> Command:
    return command("dpkg", "--configure", "--pending")


def install_packages(packages: Iterable[str]) -> Command:
    return command(*APT_INSTALL, *packages)


def make_signing_key(key: str, certificate: str) -> Command:
    """As DKMS would in the middle of its first compile."""
    return command(
        *("openssl", "req", "-new", "-x509", "-nodes", "-days", "36500", "-newkey", "rsa:2048"),
        *("-subj", "/CN=DKMS module signing key", "-keyout", key),
        *("-outform", "DER", "-out", certificate),
    )


def install_in_copy(files: Iterable[str]) -> Command:
    # With no sources, apt can use only the files that were fetched before the disk was erased.
    offline = (
        "Dir::Etc::SourceList=/dev/null",
        "Dir::Etc::SourceParts=-",
        "Dir::Cache::pkgcache=",
        "Dir::Cache::srcpkgcache=",
        ANY_RELEASE,
    )
    options = (word for option in offline for word in ("-o", option))
    # A kernel that comes with them must not build an initramfs that nobody has searched for keys.
    return command("env", "INITRD=No", *APT_INSTALL, *options, *files, root=TARGET_ROOT)


def build_zfs(kernel: str, root: str | None = TARGET_ROOT) -> Command:
    return command("dkms", "autoinstall", "-k", kernel, root=root)


def erase(disk: Disk) -> list[Command]:
    # Partitions first: ZFS, LVM and md labels outlive the table that pointed to them.
    devices = [*(child.path for child in disk.children if child.kind == "part"), disk.path]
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


def clear_labels(*devices: str) -> Command:
    return command("wipefs", "--all", *devices)


def prepare_partitions(target: TargetDisk) -> list[Command]:
    return [
        command("wipefs", "--all", *(partition.path for partition in target.partitions)),
        format_efi(target.partition("efi").path, target.efi_volume_id),
    ]


def mend_efi(target: TargetDisk) -> Command:
    """FAT has no journal."""
    return command("fsck.vfat", "-a", target.partition("efi").path)


def blank_boot_code(device: str) -> Command:
    sector = ("if=/dev/zero", f"of={device}", f"bs={BOOT_CODE_BYTES}", "count=1")
    return command("dd", *sector, "conv=notrunc,fsync", "status=none")


def format_luks(layout: Layout, target: TargetDisk) -> Command:
    partition = target.partition("rpool")
    # Large sectors are faster, but must not be larger than the pool's blocks.
    sector = max(target.sector, min(layout.block_size, 4096))
    return command(
        *("cryptsetup", "luksFormat", "--batch-mode", "--type=luks2", "--cipher=aes-xts-plain64"),
        *("--key-size=512", f"--sector-size={sector}", f"--uuid={partition.guid}"),
        partition.path,
    ).but(wants_passphrase=True)


def open_luks(layout: Layout, target: TargetDisk) -> Command:
    discards = ["--allow-discards"] if "autotrim" in layout.root_pool.options else []
    return command(
        "cryptsetup", "open", *discards, target.partition("rpool").path, target.luks_name
    ).but(wants_passphrase=True)


def create_pool(layout: Layout, pool: PoolPlan) -> Command:
    # The boot pool is mirrored on every disk, so that GRUB can read it from any one of them.
    shape = layout.topology if pool.role == "rpool" else "mirror"
    members = [layout.member_path(disk, pool.role) for disk in layout.disks]
    vdevs = [shape, *members] if len(members) > 1 else members
    mountpoint = "/" if pool.role == "rpool" else "/boot"
    return zfs_commands.create_pool(
        pool.name, vdevs, TARGET_ROOT, mountpoint, pool.options, pool.properties
    )


def import_pool(layout: Layout, pool: PoolPlan, guid: str) -> Command:
    members = (layout.member_path(disk, pool.role) for disk in layout.disks)
    return zfs_commands.import_pool(guid, TARGET_ROOT, members, ["-f"])


def join_pool(job: AttachJob, pool: PoolPlan) -> Command:
    return zfs_commands.add_member(
        pool.name,
        present=job.attachment.members[pool.role],
        new=job.layout.member_path(job.layout.disks[-1], pool.role),
        ashift=pool.options["ashift"],
        replacing=job.replaces_in(pool.role),
    )


def create_swap(
    layout: Layout, disks: Iterable[TargetDisk], array: str, root: str | None
) -> list[Command]:
    """`array` is a free md device, used if there are several disks."""
    assert layout.swap
    partitions = [disk.partition("swap").path for disk in disks]
    made = [command("wipefs", "--all", *partitions)]
    if len(layout.disks) > 1:
        made.append(
            command(
                *("mdadm", "--create", array, "--run", "--level=1", "--metadata=1.2", "--force"),
                *("--bitmap=none", "--assume-clean", "--homehost=any"),
                *(f"--name={_SWAP_ARRAY_NAME}", f"--uuid={layout.swap.uuid}"),
                *(f"--raid-devices={len(partitions)}", *partitions),
                root=root,
            )
        )
    device = array if len(layout.disks) > 1 else partitions[0]
    # Encrypted swap gets a new key and a new signature at every boot.
    signature = ("wipefs", "--all") if layout.encrypted else ("mkswap", "-U", layout.swap.uuid)
    return [*made, command(*signature, device)]


def create_dataset(dataset: Dataset) -> Command:
    inherited = "/" + dataset.name.partition("/")[2]
    # Below /root, the parent's own mount point already differs from its name.
    explicit = dataset.mountpoint and (
        dataset.mountpoint != inherited or "/home/root/" in inherited
    )
    mountpoint = {"mountpoint": dataset.mountpoint or ""} if explicit else {}
    return zfs_commands.create(dataset.name, early_properties(dataset) | mountpoint)


def snapshot(pool: PoolPlan, name: str) -> Command:
    return zfs_commands.snapshot(f"{pool.name}@{name}", recursive=True)


def destroy_snapshots(pool: PoolPlan, name: str) -> Command:
    return zfs_commands.destroy(f"{pool.name}@{name}", "descendants")


def export(pool: PoolPlan) -> Command:
    return zfs_commands.export(pool.name)


def initramfs_command(tool: str, kernel: str, root: str | None) -> Command:
    if tool == "dracut":
        return command("dracut", "--force", f"/boot/initrd.img-{kernel}", kernel, root=root)
    # With update_initramfs=no in its settings, -u would do nothing.
    return command("update-initramfs", "-c", "-k", kernel, root=root)


def draft_initramfs(tool: str, kernel: str, path: str, root: str | None) -> Command:
    """No boot loader's hook may see it yet, since that could copy it to the EFI partition."""
    if tool == "dracut":
        return command(
            "env", "NO_POST_UPDATE_HOOKS=1", "dracut", "--force", path, kernel, root=root
        )
    return command("mkinitramfs", "-o", path, kernel, root=root)


def update_grub(root: str | None = TARGET_ROOT) -> Command:
    return command("update-grub", root=root)


def removable_options(by_default: bool, wanted: bool = True) -> list[str]:
    if wanted == by_default:
        return []
    return ["--force-extra-removable" if wanted else "--no-extra-removable"]


def install_efi_grub(
    name: str, folder: str, root: str | None, removable: bool, removable_by_default: bool = False
) -> Command:
    # Left to itself, grub-install repoints the firmware's entry for the old system.
    return command(
        *("grub-install", "--target=x86_64-efi", f"--efi-directory={folder}"),
        *(f"--bootloader-id={name}", "--no-nvram"),
        *removable_options(removable_by_default, removable),
        root=root,
    )


def install_bios_grub(device: str, root: str | None, into_boot_code: bool = True) -> Command:
    options = [] if into_boot_code else ["--no-bootsector"]
    return command("grub-install", "--target=i386-pc", *options, device, root=root)


def format_efi(device: str, volume_id: str) -> Command:
    # One sector per cluster, or 512 MiB has too few clusters for FAT32 on a 4Kn disk.
    return command("mkfs.vfat", "-F", "32", "-s", "1", "-n", "EFI", "-i", volume_id, device)


def create_firmware_entry(
    device: str, partition: int, label: str, loader: str, root: str | None
) -> Command:
    return command(
        *("efibootmgr", "--quiet", "--create-only", "--disk", device, "--part", partition),
        *("--label", label, "--loader", loader.replace("/", "\\")),
        root=root,
    )
