"""Parts of the audit of a recovered system, on a folder that stands in for it."""

import pytest

from steps.recover import audit
from steps.recover.opened import Opened
from steps.recover.system import Patient
from tests.fakes.computer import FakeHost, write_files
from tests.machines import part
from zinstall.model.recovery import (
    MountOptions,
    Opening,
    OpenPool,
    Placement,
    RecoveryJournal,
    View,
)

WANTS = "etc/systemd/system/zfs-import.target.wants"
GRUB = {"boot/efi/EFI/debian/grubx64.efi": ""}
REMOVABLE = {"boot/efi/EFI/BOOT/BOOTX64.EFI": ""}


@pytest.fixture
def patient(scratch):
    opening = Opening(
        options=MountOptions(pool="rpool", at="/at"),
        pools=tuple(
            OpenPool(name=n, guid=g, alias=n) for n, g in (("rpool", "1"), ("bpool", "255"))
        ),
        views=(View(at="/at"),),
        boot_id="",
        host_id=0,
        root="rpool/ROOT/x",
    )
    mounted = (
        Placement(source="rpool/ROOT/x", place="/"),
        Placement(source="bpool/BOOT/x", place="/boot"),
        Placement(source="/dev/sdb2", place="/boot/efi", filesystem="vfat"),
    )
    journal = RecoveryJournal(started=0, nodes=(), opening=opening, mounted=mounted)
    return Patient(Opened(FakeHost(root=scratch), opening), journal, [])


@pytest.mark.parametrize(
    ("files", "is_imported"),
    [
        ({}, False),
        ({f"{WANTS}/guide.service": "ExecStart=/sbin/zpool import -N bpool"}, True),
        ({f"{WANTS}/other.service": "ExecStart=/sbin/zpool import -N bpool2"}, False),
        ({"etc/systemd/system/off.service": "ExecStart=/sbin/zpool import 255"}, False),
        ({f"{WANTS}/zfs-import-scan.service": ""}, True),
    ],
)
def test_something_has_to_import_the_boot_pool(patient, files, is_imported):
    write_files(patient.tree.root, files)
    assert (audit.unimported_boot_pool(patient) is None) == is_imported


@pytest.mark.parametrize(
    ("files", "trouble"),
    [
        (GRUB | REMOVABLE, None),
        (REMOVABLE, "has no GRUB"),
        (GRUB, "no entry for the disk"),
        (
            GRUB | REMOVABLE | {"boot/efi/EFI/debian/grub.cfg": "search.fs_uuid 00000000000000ff"},
            None,
        ),
        (GRUB | REMOVABLE | {"boot/efi/EFI/debian/grub.cfg": "search.fs_uuid 12"}, "another /boot"),
    ],
)
async def test_what_an_efi_partition_needs(patient, files, trouble):
    write_files(patient.tree.root, files)
    found = await audit.efi_trouble(patient, part("/dev/sdb2", "vfat"))
    assert trouble in found if trouble else found is None


async def test_only_a_partition_without_any_filesystem_is_formatted(patient):
    assert await audit.efi_trouble(patient, part("/dev/sdb2")) == "has no filesystem"
    assert await audit.efi_trouble(patient, part("/dev/sdb2", "ext4")) is None


def test_a_system_with_another_loader_keeps_it(patient):
    write_files(patient.tree.root, {"etc/default/grub": "", "usr/lib/grub/x86_64-efi/x.mod": ""})
    assert patient.uses_grub
    write_files(patient.tree.root, {"etc/kernel/proxmox-boot-uuids": ""})
    assert not patient.uses_grub
