"""The text of the files that make the copy boot."""

from collections.abc import Iterable

from zinstall.model.kernel_line import storage_arguments
from zinstall.model.layout import Layout
from zinstall.model.origin import Origin
from zinstall.model.sizes import MIB
from zinstall.planner.boot.kernel_line import removal_lines, stale_arguments
from zinstall.planner.environments.places import parents


def root_argument(layout: Layout) -> str:
    return f"root=ZFS={layout.environment.root}"


def _root_setting(layout: Layout) -> str:
    """Each boot environment has a copy of this, and has to name itself."""
    if not layout.has_environments:
        return root_argument(layout)
    return f'root=ZFS={parents(layout.environment)[0]}/$(basename "$(findmnt -no SOURCE /)")'


def grub_defaults(layout: Layout, origin: Origin, present_settings: str, earlier: str = "") -> str:
    """A drop-in, so that the user's own arguments and later edits to them keep working.

    With an `earlier` drop-in the conversion is past, and what was added since is not stale.
    """
    if earlier:
        removals = [line for line in earlier.split("\n") if " | sed " in line]
    else:
        removals = removal_lines(stale_arguments(storage_arguments(present_settings), origin))
    lines = [
        "# Written by zinstall: boot from ZFS.",
        *["# These arguments were about the old storage."] * bool(removals),
        *removals,
        "# GRUB's own root= lacks the pool's name if it cannot read the pool. The last one counts.",
        f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {_root_setting(layout)}"',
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
    efi_paths = ", ".join(disk.partition("efi").path for disk in layout.disks)
    # Ubuntu's packages keep a list of EFI partitions, which names the old one.
    for_ubuntu = f"grub-efi-amd64 grub-efi/install_devices multiselect {efi_paths}\n"
    without_boot_code = "grub-pc grub-pc/install_devices_empty boolean true\n"
    extras = (
        for_ubuntu * layout.removable_by_default + without_boot_code * layout.starts_from_old_grub
    )
    return extras + (
        "grub-pc grub-pc/install_devices multiselect "
        f"{', '.join(disk_paths) if 'bios' in layout.loaders else ''}\n"
        "grub-efi-amd64 grub2/update_nvram boolean false\n"
        "grub-efi-amd64 grub2/force_efi_extra_removable boolean true\n"
    )


def mount_cache(listing: str, altroot: str) -> str:
    """`zfs list` output for zfs-mount-generator, with mount points as the new system sees them."""
    rows = [line.split("\t") for line in listing.split("\n") if line]
    for row in rows:
        row[1] = row[1].removeprefix(altroot) or "/"
    return "".join("\t".join(row) + "\n" for row in rows)
