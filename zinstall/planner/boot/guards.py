"""The names and the rules of what keeps a converted system booting through its upgrades."""

from zinstall.model.layout import Layout

KERNEL_GUARD = "/usr/local/sbin/zinstall-kernels"
LOADER_UPDATER = "/usr/local/sbin/zinstall-update-loaders"
LOADER_HOOK = "/etc/dpkg/dpkg.cfg.d/zinstall"
SPARES = "/boot/zinstall-spare"
RESTORED = "restored"
"""In a kernel's folder of spares, once its spare initramfs has been put back."""
LOADER_STAMP = "zinstall/loader-versions"
"""On an EFI partition: the packages that its disk's loaders came from."""
LOADER_PATTERNS = ("grub*", "shim*")
SECONDS_FOR_ALL_DISKS = 90
SECONDS_FOR_ENOUGH_DISKS = 180


def needed_in_image(layout: Layout) -> list[str]:
    """Each lists the names that initramfs-tools and dracut may have for one file."""
    programs = [f"sbin/{name}|bin/{name}" for name in ("zpool", "zfs", "mount.zfs")]
    for_luks = ["sbin/cryptsetup|systemd-cryptsetup", "crypttab"] * layout.luks
    return ["zfs.ko", "spl.ko", *programs, "etc/hostid", "scripts/zfs|dracut-zfs-lib.sh", *for_luks]


def mend_command(kernel: str) -> str:
    return f"zinstall-kernels mend {kernel}"
