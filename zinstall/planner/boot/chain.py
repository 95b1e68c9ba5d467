"""Judges the text of the boot configuration, as the programs that read it will."""

import re
from collections.abc import Iterator

from zinstall.model.plan import Layout, Selection
from zinstall.model.tables import fstab_entries
from zinstall.planner.boot.tables import is_retired

MENU_SCRIPTS = ("10_linux", "10_linux_zfs")


def grub_uuid(pool_guid: str) -> str:
    return f"{int(pool_guid):016x}"


def boot_prefix(layout: Layout) -> str:
    """How GRUB spells the path of /boot."""
    return f"/{layout.mounted_datasets['/boot'].partition('/')[2]}@"


def _own_menu(config: str, prefix: str) -> str:
    """Entries for other systems rightly name other disks."""
    sections = dict(re.findall(r"(?s)### BEGIN \S*/(\S+) ###(.*?)### END", config))
    plain, for_zfs = (sections.get(name, "").replace('"', "") for name in MENU_SCRIPTS)
    # Ubuntu's script lists every system and snapshot on every pool. The first is the default.
    entries = re.findall(r"(?ms)^\s*menuentry\s.*?(?=^\s*menuentry\s|\Z)", for_zfs)
    others = (entry for entry in entries[1:] if f"{prefix}/vmlinuz" in entry)
    return "\n".join((plain, *entries[:1], *others))


def grub_faults(config: str, layout: Layout, boot_guid: str, kernels: list[str]) -> Iterator[str]:
    prefix, faults = boot_prefix(layout), []
    own = _own_menu(config, prefix)
    entries = [line.split() for line in re.findall(r"(?m)^\s*linux\s+(\S.*)", own)]
    images = " ".join(re.findall(r"(?m)^\s*initrd\s+(.*)", own)).split()
    if not entries or not kernels:
        yield "grub.cfg starts no kernel."
        return
    for version in kernels:
        if not any(words[0] == f"{prefix}/vmlinuz-{version}" for words in entries):
            faults.append(f"grub.cfg does not load the kernel {version} from the boot pool.")
        if f"{prefix}/initrd.img-{version}" not in images:
            faults.append(f"grub.cfg does not load the initramfs for {version}.")
    for words in entries:
        root = next((word for word in reversed(words) if word.startswith("root=")), "no root=")
        if root != f"root=ZFS={layout.root_dataset}":
            faults.append(f"grub.cfg has {root}, where the root is {layout.root_dataset}.")
        faults += [
            f"grub.cfg still has {word}."
            for word in words
            if word.startswith(("resume=", "rootflags=", "rootfstype="))
        ]
    if grub_uuid(boot_guid) not in own:
        faults.append("grub.cfg does not search for the boot pool.")
    yield from dict.fromkeys(faults)


def fstab_faults(text: str, layout: Layout, selection: Selection) -> Iterator[str]:
    efi = f"PARTUUID={layout.disks[0].partition('efi').guid}"
    entries = fstab_entries(text)
    for entry in entries:
        if entry.source != efi and is_retired(entry, layout, selection):
            yield f"/etc/fstab still uses {entry.source} for {entry.target}."
    if not any(entry.source == efi for entry in entries):
        yield "/etc/fstab does not mount the new EFI partition."


def mount_cache_faults(text: str, layout: Layout) -> Iterator[str]:
    cached = {tuple(line.split("\t")[:2]) for line in text.split("\n")}
    for place, dataset in layout.mounted_datasets.items():
        if (dataset, place) not in cached:
            yield f"zfs-list.cache does not put {dataset} on {place}."
