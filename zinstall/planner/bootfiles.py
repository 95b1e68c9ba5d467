"""The text of the files that make the copy boot."""

import re
from collections.abc import Iterable

from zinstall.model.plan import Layout
from zinstall.model.sizes import MIB

OLD_STORAGE_ARGUMENTS = (
    *("root", "rootflags", "rootfstype", "resume", "resume_offset", "cryptdevice", "cryptopts"),
    *("rd.lvm.lv", "rd.lvm.vg", "rd.luks.uuid", "rd.luks.name", "rd.md.uuid"),
    *("rd.luks.key", "rd.luks.options", "cryptkey"),
)
USB_DELAY_SECONDS = 10


def grub_defaults(layout: Layout, present_settings: str) -> str:
    """A drop-in, so that the user's own arguments and later edits to them keep working."""
    active = re.sub(r"(?m)^\s*#.*", "", present_settings)
    stale = [
        key for key in OLD_STORAGE_ARGUMENTS if re.search(rf"[\s\"'=]{re.escape(key)}=", active)
    ]
    lines = ["# Written by zinstall: boot from ZFS."]
    if stale:
        pattern = "|".join(key.replace(".", "[.]") for key in stale)
        lines.append("# These arguments were about the old storage.")
        lines += [
            f"""{name}=$(printf '%s' "${name}" | sed -E 's/(^| )({pattern})=[^ ]*//g')"""
            for name in ("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
        ]
    delay = f" rootdelay={USB_DELAY_SECONDS}" if any(disk.usb for disk in layout.disks) else ""
    lines += [
        "# GRUB's own root= lacks the pool's name if it cannot read the pool. The last one counts.",
        f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX root=ZFS={layout.root_dataset}{delay}"',
        "# GRUB cannot write to ZFS.",
        "GRUB_SAVEDEFAULT=false",
        "# The boot pool is not encrypted.",
        "GRUB_ENABLE_CRYPTODISK=n",
    ]
    return "\n".join(lines) + "\n"


def initramfs_settings(with_keymap: bool) -> str:
    lines = [
        "# Written by zinstall: boot from ZFS.",
        "# MODULES=dep cannot find the disk behind a ZFS root, and leaves its driver out.",
        "MODULES=most",
        "RESUME=none",
    ]
    if with_keymap:
        lines += ["# The passphrase is typed in the same layout that it was chosen in.", "KEYMAP=y"]
    return "\n".join(lines) + "\n"


def dracut_settings(layout: Layout) -> str:
    modules = "zfs zinstall" + (" crypt" if layout.luks else "")
    return (
        "# Written by zinstall: boot from ZFS.\n"
        "# Host-only mode cannot find the disks behind a ZFS root, and leaves their drivers out.\n"
        'hostonly="no"\n'
        'hostonly_cmdline="no"\n'
        f'add_dracutmodules+=" {modules} "\n'
        'omit_dracutmodules+=" resume "\n'
    )


def memory_settings(layout: Layout) -> dict[str, str]:
    """Files by their paths."""
    files = {
        "/etc/systemd/sleep.conf.d/zinstall.conf": (
            "# Waking from hibernation can damage a pool.\n[Sleep]\nAllowHibernation=no\n"
            "AllowHybridSleep=no\nAllowSuspendThenHibernate=no\n"
        )
    }
    if layout.swap and layout.swap.kind == "zram":
        size = f"[zram0]\nzram-size = {layout.swap.size // MIB}\n"
        files["/etc/systemd/zram-generator.conf.d/zinstall.conf"] = size
    if layout.arc_max:
        files["/etc/modprobe.d/zz-zinstall.conf"] = f"options zfs zfs_arc_max={layout.arc_max}\n"
    return files


def grub_selections(layout: Layout, disk_paths: Iterable[str]) -> str:
    """debconf answers that send later GRUB upgrades to the new disks, and not to NVRAM."""
    return (
        "grub-pc grub-pc/install_devices multiselect "
        f"{', '.join(disk_paths) if 'bios' in layout.loaders else ''}\n"
        "grub-efi-amd64 grub2/update_nvram boolean false\n"
        "grub-efi-amd64 grub2/force_efi_extra_removable boolean true\n"
    )


def mount_cache(listing: str, altroot: str) -> str:
    """`zfs list` output for zfs-mount-generator, with mount points as the new system sees them."""
    rows = [line.split("\t") for line in listing.splitlines()]
    for row in rows:
        row[1] = row[1].removeprefix(altroot) or "/"
    return "".join("\t".join(row) + "\n" for row in rows)
