"""The machine, the journal and the log as they are passed on to other people."""

from collections.abc import Iterator
from typing import Any

from zinstall.control.bug_report.known_words import KnownWords, strings_in
from zinstall.model import harmless
from zinstall.model.command import command
from zinstall.model.event import Event
from zinstall.model.job import as_table
from zinstall.model.journal import Journal
from zinstall.model.machine import Machine
from zinstall.model.paths import TARGET_ROOT

# They hold flags, versions, and the names of devices, pools, packages and places. Any other field,
# and so any new one, is free text.
_PLAIN_FIELDS = """
    architecture firmware rescue boot_id distribution running_kernel kernels packages programs zfs
    disks quotas swaps mount_units folders workloads container_stores subvolumes boot_images
    hooked_keys encrypted_folders boot_setup soundness physical_volumes
""".split()
# Their arguments come from the layout, and name no file of the user's.
_STORAGE_PROGRAMS = """
    zpool zfs sgdisk wipefs blkid lsblk udevadm mkfs.vfat mkswap cryptsetup mdadm modprobe
    mount umount grub-install grub-fstest efibootmgr update-initramfs dracut
""".split()


def harmless_machine(machine: Machine) -> dict[str, Any]:
    """It gives the same plan as the machine itself."""
    volumes = [volume.name for volume in machine.crypttab]
    tables: dict[str, Any] = {
        "mounts": tuple(map(harmless.harmless_mount, machine.mounts)),
        "fstab": tuple(map(harmless.harmless_mount, machine.fstab)),
        "units": {path: harmless.harmless_mount(unit) for path, unit in machine.units.items()},
        "crypttab": tuple(harmless.harmless_volume(v, volumes) for v in machine.crypttab),
        "arrays": machine.arrays and tuple(map(harmless.harmless_array, machine.arrays)),
        "kernel_arguments": tuple(map(harmless.harmless_argument, machine.kernel_arguments)),
    }
    whole = machine.but(**tables).model_dump()
    # The shell quotes the line that it cannot read, which may be GRUB's password.
    errors = whole["boot_setup"]["syntax_errors"] if whole["boot_setup"] else {}
    errors |= {path: KnownWords().in_text(complaint) for path, complaint in errors.items()}
    plain = {name: whole[name] for name in (*_PLAIN_FIELDS, *tables)}
    words = KnownWords(strings_in(plain))
    return {
        name: plain[name] if name in plain else words.in_document(value)
        for name, value in whole.items()
    }


def names_in(journal: Journal) -> Iterator[str]:
    """Those of the run's disks, pools and datasets."""
    layout = journal.layout
    yield from strings_in([as_table(journal.job), journal.run_id, journal.pool_guids, TARGET_ROOT])
    yield from (partition.path for disk in layout.disks for partition in disk.partitions)


def harmless_journal(journal: Journal, words: KnownWords) -> dict[str, Any]:
    return {
        name: value if name == "layout" else words.in_document(value)
        for name, value in journal.model_dump().items()
    }


def harmless_event(event: Event, words: KnownWords) -> Event:
    argv = event.argv or ("",)
    program = argv[2] if argv[0] == "chroot" else argv[0]
    if event.kind == "command" and program in _STORAGE_PROGRAMS:
        # Only the owner's own properties have a colon in their name, and they can hold anything.
        shown = (words.in_text(word) if ":" in word.rpartition("=")[0] else word for word in argv)
        return event.but(text=str(command(*shown)))
    shown_argv = tuple(map(words.in_text, argv[:3])) if event.kind == "exit" else None
    return event.but(text=words.in_text(event.text), argv=shown_argv)
