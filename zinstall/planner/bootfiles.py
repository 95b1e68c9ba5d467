"""The text of the files that make the copy boot."""

import re
from collections.abc import Callable

from zinstall.model.plan import Layout, Selection
from zinstall.model.tables import FstabEntry, crypttab_entry, fstab_entry
from zinstall.planner.mounts import EFI_MOUNTS

MARK = "# replaced by zinstall: "
OLD_STORAGE_ARGUMENTS = (
    *("root", "rootflags", "rootfstype", "resume", "resume_offset", "cryptdevice", "cryptopts"),
    *("rd.lvm.lv", "rd.lvm.vg", "rd.luks.uuid", "rd.luks.name", "rd.md.uuid"),
)
USB_DELAY_SECONDS = 10


def _edit_lines(text: str, edit: Callable[[str], str]) -> str:
    edited = "\n".join(map(edit, text.split("\n")))
    return edited if not edited or edited.endswith("\n") else edited + "\n"


def _retired(line: str) -> str:
    return MARK + line.lstrip("\ufeff")


def _with_nofail(line: str, defaults: list[str]) -> str:
    """`defaults` fills the columns up to the options, the fourth in both tables."""
    fields = line.split()
    fields += defaults[len(fields) :]
    if {"nofail", "noauto"} & set(fields[3].split(",")):
        return line
    fields[3] += ",nofail"
    return f"{_retired(line)}\n{' '.join(fields)}"


def is_retired(entry: FstabEntry, layout: Layout, selection: Selection) -> bool:
    if entry.filesystem == "swap":
        return entry.source in (*layout.retired, *selection.swap_files)
    skipped = (m.target for m in selection.mounts if m.treatment == "skip" and not m.virtual)
    return entry.target in (*layout.copied_mounts, *EFI_MOUNTS, *skipped)


def unit_is_retired(unit: str, layout: Layout, selection: Selection) -> bool:
    """The same question for a hand-written .mount or .swap unit."""
    values = {
        key: value.strip() for key, value in re.findall(r"(?m)^\s*(What|Where)\s*=(.*)", unit)
    }
    kind = "auto" if "Where" in values else "swap"
    entry = FstabEntry(
        source=values.get("What", ""), target=values.get("Where", ""), filesystem=kind
    )
    return is_retired(entry, layout, selection)


def rewrite_fstab(text: str, layout: Layout, selection: Selection) -> str:
    def edit(line: str) -> str:
        entry = fstab_entry(line)
        if entry and is_retired(entry, layout, selection):
            return _retired(line)
        if entry and entry.source in selection.dispensable:
            return _with_nofail(line, ["", "", "", "defaults"])
        return line

    efi = layout.disks[0].partition("efi").guid
    options = "umask=0077,nofail,x-systemd.requires-mounts-for=/boot"
    return _edit_lines(text, edit) + f"PARTUUID={efi} /boot/efi vfat {options} 0 1\n"


def rewrite_crypttab(text: str, layout: Layout, selection: Selection) -> str:
    def edit(line: str) -> str:
        entry = crypttab_entry(line)
        if entry and entry.source in layout.retired:
            return _retired(line)
        if entry and entry.source in selection.dispensable:
            return _with_nofail(line, ["", "", "none", "luks"])
        return line

    return _edit_lines(text, edit)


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


def grub_selections(layout: Layout, disk_path: str) -> str:
    """debconf answers that send later GRUB upgrades to the new disk and keep them out of NVRAM."""
    return (
        "grub-pc grub-pc/install_devices multiselect "
        f"{disk_path if 'bios' in layout.loaders else ''}\n"
        "grub-efi-amd64 grub2/update_nvram boolean false\n"
        "grub-efi-amd64 grub2/force_efi_extra_removable boolean true\n"
    )


def mount_cache(listing: str, altroot: str) -> str:
    """`zfs list` output for zfs-mount-generator, with mount points as the new system sees them."""
    rows = [line.split("\t") for line in listing.splitlines()]
    for row in rows:
        row[1] = row[1].removeprefix(altroot) or "/"
    return "".join("\t".join(row) + "\n" for row in rows)
