"""Parts of the audit of a recovered system, on a folder that stands in for it."""

import dataclasses

import pytest

from steps.boot import audit
from steps.boot.pool_files import MOUNT_CACHES, write_mount_cache
from steps.common.system_record import write_record
from steps.recover import loaders
from steps.recover.opened import Opened
from steps.recover.system import GRUB_MODULES, RecoveredSystem
from tests.support.fakes.computer import FakeHost, write_files
from tests.support.machines import debian, disk, part, plan_for
from zinstall.model.disk import EFI_TYPES
from zinstall.model.recovery import (
    MountOptions,
    Opening,
    OpenPool,
    Placement,
    RecoveryJournal,
    View,
)
from zinstall.model.system_record import SystemRecord
from zinstall.planner.boot.boot_modes import NOTICE
from zinstall.system.installation import Installation
from zinstall.system.runner import Result, Runner

WANTS = "etc/systemd/system/zfs-import.target.wants"
GRUB = {"boot/efi/EFI/debian/grubx64.efi": ""}
REMOVABLE = {"boot/efi/EFI/BOOT/BOOTX64.EFI": ""}


@pytest.fixture
def recovered(scratch):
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
    return RecoveredSystem(Opened(FakeHost(root=scratch), opening), journal, [])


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
def test_something_has_to_import_the_boot_pool(recovered, files, is_imported):
    write_files(recovered.tree.root, files)
    assert (audit.unimported_boot_pool(recovered.chain) is None) == is_imported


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
async def test_what_an_efi_partition_needs(recovered, files, trouble):
    write_files(recovered.tree.root, files)
    found = await audit.efi_trouble(recovered.chain, part("/dev/sdb2", "vfat"))
    assert trouble in found if trouble else found is None


async def test_grub_is_put_back_in_the_way_of_the_systems_own(recovered):
    class Ubuntu(Runner):
        async def _execute(self, command, *_):
            commands.append(command.argv)
            return Result(0, "      --no-extra-removable   do not install there")

    commands, host = [], FakeHost(Ubuntu(), recovered.system.host.root)
    recovered = dataclasses.replace(recovered, opened=Opened(host, recovered.journal.opening))
    signed = "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed"
    files = {signed: "/EFI/vendor\0", "usr/lib/grub/x86_64-efi/x.mod": ""}
    write_files(recovered.tree.root, files | REMOVABLE)
    recovered.disks.append(disk("/dev/sdb", part("/dev/sdb2", "vfat", partition_type=EFI_TYPES[0])))
    await loaders.install_missing(recovered.opened, recovered)
    assert {"--bootloader-id=vendor", "--no-extra-removable"} <= set(commands[1])


@pytest.mark.parametrize(
    ("firmware", "files", "boot_guid", "marks"),
    [
        ("bios", {}, "255", {"handover-255": "zinstall_start=always", "switch": "committed"}),
        ("uefi", {}, "255", {"switch": "committed"}),
        ("bios", {NOTICE[1:]: ""}, "255", {}),
        ("bios", {}, "7", {}),
    ],
)
async def test_an_emptied_efi_partition_gets_the_marks_of_a_commit_back(
    recovered, firmware, files, boot_guid, marks
):
    class Quiet(Runner):
        async def _execute(self, *_):
            return Result(0, "")

    host = FakeHost(Quiet(), recovered.system.host.root)
    recovered = dataclasses.replace(recovered, opened=Opened(host, recovered.journal.opening))
    job = plan_for(debian(disk("/dev/sdb")), run={"quiesce": "switch"}).job
    layout, guids = job.layout.but(firmware=firmware), {"rpool": "1", "bpool": boot_guid}
    write_record(recovered.tree, SystemRecord(layout=layout, origin=job.origin, pool_guids=guids))
    write_files(recovered.tree.root, files | REMOVABLE | {"usr/lib/grub/x86_64-efi/x.mod": ""})
    guid = layout.disks[0].partition("efi").guid
    efi = part("/dev/sdb2", "vfat", partition_type=EFI_TYPES[0], partition_uuid=guid)
    recovered.disks.append(disk("/dev/sdb", efi))
    await loaders.install_missing(recovered.opened, recovered)
    found = {p.name: p.read_text() for p in recovered.tree.path("/boot/efi/zinstall").glob("*")}
    assert found.keys() == marks.keys()
    assert all(text in found[name] for name, text in marks.items())


async def test_only_a_partition_without_any_filesystem_is_formatted(recovered):
    assert await audit.efi_trouble(recovered.chain, part("/dev/sdc2")) == "has no filesystem"
    assert await audit.efi_trouble(recovered.chain, part("/dev/sdc2", "ext4")) is None


def test_a_system_with_another_loader_keeps_it(recovered):
    write_files(recovered.tree.root, {"etc/default/grub": "", "usr/lib/grub/x86_64-efi/x.mod": ""})
    assert recovered.uses_grub
    write_files(recovered.tree.root, {"etc/kernel/proxmox-boot-uuids": ""})
    assert not recovered.uses_grub


@pytest.mark.parametrize(("places", "count"), [((), 1), (("/at",), 1), (("/",), 0)])
def test_the_loaders_of_the_running_system_are_left_alone(recovered, places, count):
    write_files(
        recovered.tree.root, {f"{folder[1:]}/x.mod": "" for folder in GRUB_MODULES.values()}
    )
    efi = part("/dev/sda1", "vfat", partition_type=EFI_TYPES[0])
    recovered.disks.append(
        disk("/dev/sda", efi, part("/dev/sda2", mountpoints=places), table="dos")
    )
    assert (len(recovered.efi_partitions), len(recovered.bios_disks)) == (count, count)


async def test_the_recoverys_own_mount_options_stay_out_of_the_cache(recovered):
    class Listing(FakeHost):
        async def query(self, *_):
            return "other/home\t/at/home\ton\ton\ton\toff\ton\toff\toff\n"

    system = Installation(Listing(root=recovered.system.host.root), "/at")
    await write_mount_cache(system, "rpool", "other", {("other/home", "setuid")})
    row = system.tree.read(f"{MOUNT_CACHES}/rpool").split()
    assert (row[:2], row[5], row[8]) == (["rpool/home", "/home"], "off", "on")


async def test_a_link_to_the_efi_partition_is_followed_inside_the_system(recovered):
    write_files(recovered.tree.root, {path.removeprefix("boot/"): "" for path in GRUB | REMOVABLE})
    (recovered.tree.root / "boot").mkdir()
    (recovered.tree.root / "boot/efi").symlink_to("/efi")
    assert await audit.efi_trouble(recovered.chain, part("/dev/sdb2", "vfat")) is None


def test_a_foreign_systems_menu_need_not_be_on_its_boot_dataset(recovered):
    files = ("boot/vmlinuz-6.1", "lib/modules/6.1/modules.dep", "boot/grub/grub.cfg")
    write_files(recovered.tree.root, dict.fromkeys(files, ""))
    assert [*dict(audit._loaded_files(recovered.chain))] == ["vmlinuz-6.1"]


def test_dracut_is_recognised_beside_a_leftover_mkinitramfs(recovered):
    write_files(recovered.tree.root, {"usr/sbin/mkinitramfs": ""})
    assert recovered.initramfs_tool == "initramfs-tools"
    write_files(recovered.tree.root, {"usr/lib/dracut/modules.d/90zfs/module-setup.sh": ""})
    assert recovered.initramfs_tool == "dracut"
