"""The recovery sheet: how to open one system by hand, on any Linux with ZFS."""

import shlex
import textwrap
from collections.abc import Iterable, Mapping

from zinstall.model.command import Command, command
from zinstall.model.layout import Layout
from zinstall.model.paths import STATE_FOLDER
from zinstall.model.text import printable
from zinstall.planner.commands import removable_options
from zinstall.planner.text.wording import layout_lines

SHEET = "zinstall/RECOVERY.txt"
KEPT_SHEET = f"{STATE_FOLDER}/RECOVERY.txt"
"""In the system itself, from where a repair puts it back on a wiped EFI partition."""
_AT = "/mnt/recovered"
_PREFIX = "recovered-"
_WIDTH = 78


def recovery_sheet(layout: Layout, guids: Mapping[str, str], is_backup: bool = False) -> str:
    """Only commands are indented by four spaces."""
    root_guid = guids[layout.root_pool.name]
    facts = [
        *(printable(disk.description) for disk in layout.disks),
        *layout_lines(layout),
        *(f"{pool.name} has the GUID {guids[pool.name]}" for pool in layout.pools),
    ]
    parts = [
        "RECOVERY SHEET",
        _paragraph(
            f"For the {layout.os_name} system on this disk. Attach it to any Linux with ZFS, and "
            f"become root. With zinstall, run `zinstall recover mount {root_guid} --at {_AT}`. "
            "Without it, do A or B, and then always C."
        ),
        "\n".join(f"- {fact.strip()}" for fact in facts),
        _paragraph(
            f'The pools get names that begin with "{_PREFIX}" for the time being, since the other '
            "machine may have pools of the same names. Leave out the lines for a disk that is "
            "missing."
        ),
        "A. READ THE FILES, CHANGING NOTHING",
        _listed(_open(layout, guids, read_only=True)),
        *(_taking_over(root_guid) if is_backup else _repairing(layout, guids)),
        "C. CLOSE",
        _paragraph("After B without C, the system refuses its own pools at its next boot."),
        _listed(_close(layout)),
    ]
    return "\n\n".join(parts) + "\n"


def _repairing(layout: Layout, guids: Mapping[str, str]) -> list[str]:
    return [
        "B. REPAIR THE BOOT",
        _paragraph("First make sure that no other machine is using these disks."),
        _listed([*_open(layout, guids, read_only=False), *_repair(layout)]),
    ]


def _taking_over(guid: str) -> list[str]:
    steps = (f"mount {guid} --at {_AT} --write", "repair", "release")
    return [
        "B. MAKE THIS BACKUP BOOT",
        _paragraph(
            "This takes zinstall, and then C is not needed. After A, you can copy it from "
            f"{_AT}/usr/local/sbin/zinstall. The disk takes no further backups afterwards."
        ),
        _listed(f"zinstall recover {step}" for step in steps),
    ]


def _paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


def _listed(commands: Iterable[Command | str]) -> str:
    return "\n".join(f"    {each}" for each in commands)


def _open(layout: Layout, guids: Mapping[str, str], read_only: bool) -> Iterable[Command | str]:
    for disk in layout.disks if layout.luks else ():
        # With its locks, cryptsetup would mend a damaged copy of the header.
        mode = ["--readonly", "--disable-locks"] if read_only else []
        yield command("cryptsetup", "open", *mode, disk.partition("rpool").path, disk.luks_name)
    for pool in layout.pools:
        on_luks = layout.luks and pool.role == "rpool"
        yield command(
            *("zpool", "import", "-f", "-N", "-R", _AT, *(["-o", "readonly=on"] * read_only)),
            *("-d", "/dev/mapper" if on_luks else "/dev/disk/by-partuuid"),
            *("-t", guids[pool.name], _PREFIX + pool.name),
        )
    if layout.encryption == "native":
        yield command("zfs", "load-key", _PREFIX + layout.root_pool.name)
    default = f'"$(basename "$(zpool get -Ho value bootfs {_PREFIX}{layout.root_pool.name})")"'
    for dataset in layout.mounted_datasets.values():
        if layout.has_environments and dataset in layout.environment:
            yield f"{command('zfs', 'mount', _PREFIX + dataset.rpartition('/')[0])}/{default}"
        else:
            yield command("zfs", "mount", _PREFIX + dataset)


def _repair(layout: Layout) -> Iterable[Command | str]:
    for folder in ("/dev", "/proc", "/sys"):
        yield command("mount", "--bind", "--make-slave", folder, _AT + folder)
    is_dracut = layout.initramfs == "dracut"
    rebuild = "dracut --force --regenerate-all" if is_dracut else "update-initramfs -c -k all"
    yield command(*rebuild.split(), root=_AT)
    yield command("update-grub", root=_AT)
    for partition in (disk.partition("efi").path for disk in layout.disks):
        if "uefi" in layout.loaders:
            yield command("mount", partition, f"{_AT}/boot/efi")
            yield command(
                *("grub-install", "--target=x86_64-efi", f"--bootloader-id={layout.efi_name}"),
                *("--no-nvram", *removable_options(layout.removable_by_default)),
                root=_AT,
            )
            yield command("umount", f"{_AT}/boot/efi")
        if "bios" in layout.loaders:
            disk = f'"$(lsblk -ndpo PKNAME {shlex.quote(partition)})"'
            yield f"{command('grub-install', '--target=i386-pc', root=_AT)} {disk}"


def _close(layout: Layout) -> Iterable[Command]:
    yield command("umount", "--recursive", _AT)
    for pool in reversed(layout.pools):
        yield command("zpool", "export", _PREFIX + pool.name)
    for disk in layout.disks if layout.luks else ():
        yield command("cryptsetup", "close", "--disable-locks", disk.luks_name)
