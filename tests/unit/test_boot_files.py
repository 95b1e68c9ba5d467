import subprocess

import pytest

from tests.support.machines import debian, disk, mount, part, plan_for, vault
from zinstall.model.tables import crypttab_entries
from zinstall.planner.boot import bootfiles, chain, tables
from zinstall.planner.boot.menu import Expected, grub_uuid, menu_faults
from zinstall.planner.boot.tables import MARK

GOOD_GRUB = """### BEGIN /etc/grub.d/10_linux ###
  search --no-floppy --fs-uuid --set=root 00000000000000ff
  linux /BOOT/debian@/vmlinuz-6.12 root=ZFS=/ROOT/debian ro root=ZFS=rpool/ROOT/debian quiet
  initrd /BOOT/debian@/microcode.img /BOOT/debian@/initrd.img-6.12
### END /etc/grub.d/10_linux ###
  linux /vmlinuz root=UUID=another-system resume=/dev/sdc2
"""


def test_fstab_keeps_all_else_byte_for_byte():
    kept = (
        "# caf\udce9\r\n\n  LABEL=data\t/data  ext4 defaults 0 2 # mine\r\nbroken\n"
        "tmpfs /tmp tmpfs size=1G\n"
    )
    retired = [
        "UUID=uuid-sda2 / ext4 defaults 0 1",
        "/dev/sda1 /boot/efi/ vfat",
        "/swapfile none swap sw",
    ]
    machine = debian(fstab="/swapfile none swap sw", mounts=[mount("/tmp", "tmpfs", "tmpfs")])
    plan = plan_for(machine, swap={"kind": "none"})
    new = tables.rewrite_fstab(kept + "\n".join(retired), plan.job, plan.selection)
    head, last = new.removesuffix("\n").rsplit("\n", 1)
    assert head == kept + "\n".join(MARK + line for line in retired)
    assert last.startswith(f"PARTUUID={plan.layout.disks[0].partitions[1].guid} /boot/efi vfat ")
    assert list(chain.fstab_faults(new, plan.job, plan.selection)) == []
    assert len(list(chain.fstab_faults("\n".join(retired), plan.job, plan.selection))) == 4


def test_what_stays_on_the_old_disk_cannot_stall_the_boot():
    line = "/dev/sda4 /windows ntfs"
    plan = plan_for(
        debian(
            own=[part("/dev/sda4", "ntfs")],
            mounts=[mount("/windows", "/dev/sda4", "fuseblk")],
            fstab=line,
        )
    )
    assert (
        tables.rewrite_fstab(line, plan.job, plan.selection).split("\n")[1]
        == "UUID=uuid-sda4 /windows ntfs defaults,nofail"
    )


def test_crypttab_retires_only_the_replaced_storage():
    text = "home UUID=uuid-sda3 none luks\ndata UUID=uuid-sdc1 /root/key luks\n"
    machine = debian(
        disk("/dev/sdb"),
        disk("/dev/sdc", vault("/dev/sdc1", "data", "/data")),
        own=[vault("/dev/sda3", "home", "/home")],
        mounts=[mount("/home", "/dev/mapper/home"), mount("/data", "/dev/mapper/data")],
        crypttab=crypttab_entries(text),
    )
    plan = plan_for(machine)
    assert tables.rewrite_crypttab(text, plan.job, plan.selection) == MARK + text
    assert "stays-encrypted" in [finding.code for finding in plan.findings]


@pytest.mark.parametrize(
    ("unit", "retired"), [("What=/dev/sda2\nWhere=/", True), ("What=/dev/sdc1\nWhere=/data", False)]
)
def test_hand_written_mount_units_are_judged_like_fstab(unit, retired):
    plan = plan_for(debian())
    assert tables.unit_is_retired(f"[Mount]\n{unit}\n", plan.job.origin, plan.selection) == retired


def test_the_grub_drop_in_removes_only_old_storage_arguments():
    own = """
        GRUB_CMDLINE_LINUX='resume=UUID=1 nfsroot=x acpi_osi="Windows 2015"'
        GRUB_CMDLINE_LINUX_DEFAULT="quiet rootflags=subvol=@"
    """
    job = plan_for(debian(disk("/dev/sdb", bus="usb"))).job
    drop_in = bootfiles.grub_defaults(job.layout, job.origin, own)
    script = f'{own}{drop_in}echo "$GRUB_CMDLINE_LINUX|$GRUB_CMDLINE_LINUX_DEFAULT"'
    printed = subprocess.run(
        ["sh"], input=script, text=True, capture_output=True, check=True
    ).stdout
    assert printed.strip() == 'nfsroot=x acpi_osi="Windows 2015" root=ZFS=rpool/ROOT/debian|quiet'


def test_the_mount_cache_has_no_altroot():
    listing = "rpool\t/alt\toff\nrpool/ROOT\tnone\toff\nrpool/a\t/alt/alt b\ton\n"
    assert (
        bootfiles.mount_cache(listing, "/alt")
        == "rpool\t/\toff\nrpool/ROOT\tnone\toff\nrpool/a\t/alt b\ton\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("", "", None),
        (" root=ZFS=rpool/ROOT/debian", "", "root=ZFS=/ROOT/debian"),
        ("quiet", "resume=UUID=1", "still has resume=UUID=1"),
        ("00000000000000ff", "1234", "does not search"),
        ("/BOOT/debian@/vmlinuz", "/boot/vmlinuz", "does not load the kernel"),
        ("initrd.img-6.12", "initrd.img-5.10", "does not load the initramfs"),
        ("10_linux", "10_other", "starts no kernel"),
    ],
)
def test_the_audit_reads_grub_cfg(old, new, fault):
    system = Expected(plan_for(debian()).layout.environment, grub_uuid("255"), is_default=True)
    faults = menu_faults(GOOD_GRUB.replace(old, new), system, ["6.12"])
    assert [fault in text for text in faults] == ([True] if fault else [])


@pytest.mark.parametrize(
    ("root", "is_right"),
    [
        ('root=ZFS="rpool/ROOT/debian"', True),
        ("'root=ZFS=rpool/ROOT/debian'", True),
        ("root=zfs:rpool/ROOT/debian", True),
        ("root=zfs:AUTO", True),
        ("root=ZFS=rpool/ROOT/other", False),
    ],
)
def test_a_conversion_and_a_repair_agree_on_the_root(root, is_right):
    config = GOOD_GRUB.replace("root=ZFS=rpool/ROOT/debian", root)
    planned = Expected(plan_for(debian()).layout.environment, grub_uuid("255"), is_default=True)
    found = Expected(planned.environment, planned.boot_uuid)
    verdicts = [not menu_faults(config, system, ["6.12"]) for system in (planned, found)]
    assert verdicts == [is_right] * 2
