"""What the boot step needs of the system's own tools is known before a disk is erased."""

import os
import shutil
import subprocess

import pytest

from tests.support.fakes.computer import write_files
from tests.support.machines import PACKAGES, answers_for, codes, debian, found, plan_for
from tests.support.piloting import TO_THE_REVIEW, wizard
from zinstall.model.machine import BootSetup, Session
from zinstall.planner import commands
from zinstall.planner.boot.menu import Expected, grub_uuid, menu_faults
from zinstall.planner.plan import make_plan
from zinstall.probe.boot import probe_boot_setup
from zinstall.probe.machine import probe_machine
from zinstall.system import grub
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.runner import Result

SIGNED = "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed"


def change(computer, files):
    """None removes a file, and a tuple makes it a link."""
    for root in (computer.root, computer.source):
        for name, content in files.items():
            if (root / name).is_dir():
                (root / name).rmdir()
            (root / name).unlink(missing_ok=True)
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, tuple):
                (root / name).symlink_to(*content)
            elif content is not None:
                write_files(root, {name: content})


async def blockers_of(computer):
    machine = await probe_machine(computer.host, quick=True)
    answers = answers_for("/dev/vdb", prerequisites={"install": True})
    return codes(make_plan(machine, answers, "00000000-0000-4000-8000-000000000001"), "blocker")


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"sys/firmware/efi/fw_platform_size": "64\n"}, None),
        ({"sys/firmware/efi/fw_platform_size": "32\n"}, "uefi-32-bit"),
        ({"usr/bin/grub-fstest": None}, "boot-tools"),
        ({"usr/bin/grub-install": None}, "boot-tools"),
        ({"sbin/init": None}, "boot-tools"),
        ({"usr/lib/grub/i386-pc/zfs.mod": None}, "grub-platform"),
        ({"etc/grub.d/10_linux": "not executable"}, "grub-menu"),
        ({"etc/grub.d/10_linux": None, "etc/grub.d/10_linux_zfs": "#!"}, None),
        ({"etc/default/grub.d/zzz.cfg": "GRUB_CMDLINE_LINUX=quiet"}, "grub-settings"),
        ({"etc/default/grub.d/zzz.cfg": 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX a"'}, None),
        ({"etc/default/grub.d/50.cfg": "GRUB_CMDLINE_LINUX=quiet"}, None),
        ({"boot/grub": ("efi/grub",), "boot/efi/grub/grub.cfg": ""}, "grub-folder"),
        ({"etc/systemd/system/zfs.target": ("/dev/null",)}, "masked"),
        ({"etc/systemd/system/cups.service": ("/dev/null",)}, None),
    ],
)
async def test_what_would_fail_in_the_copy_blocks_the_plan(computer, files, code):
    change(computer, files)
    assert await blockers_of(computer) == ([code] if code else [])


async def test_a_grub_install_that_is_neither_debians_nor_ubuntus_is_refused(computer):
    computer.removable_option = "--removable"
    assert await blockers_of(computer) == ["grub-options"]


async def test_a_grub_install_that_does_not_start_is_named(computer):
    computer.on_command = lambda words: Result(127) if words[0] == "grub-install" else None
    assert await blockers_of(computer) == ["boot-tools"]


@pytest.mark.parametrize("journal", [True, False])
async def test_an_interrupted_dpkg_matters_only_if_the_copy_needs_packages(computer, journal):
    def unfinished(words):
        is_asked = words[0] == "dpkg-query" and len(words) == 3 and not journal
        return Result(0, "installed a\nhalf-configured b\nconfig-files c\n") if is_asked else None

    computer.on_command = unfinished
    change(computer, {"var/lib/dpkg/updates/0001": ""} if journal else {})
    assert await blockers_of(computer) == []
    computer.packages.remove("zfs-initramfs")
    assert await blockers_of(computer) == ["dpkg-unfinished"]


async def test_ubuntus_grub_goes_where_its_signed_image_looks(computer, control):
    computer.removable_option = "--no-extra-removable"
    change(computer, {SIGNED: "MZ\0/EFI/%s/x\0\3\0/EFI/ubuntu\0\0"})
    assert (await control.convert()).outcome == "done"
    assert computer.on_efi("EFI/ubuntu/grubx64.efi").exists()
    assert computer.count("efibootmgr", "\\EFI\\ubuntu\\grubx64.efi") == 1


@pytest.mark.parametrize(
    ("wanted", "by_default", "last"),
    [
        (True, False, "--force-extra-removable"),
        (False, False, "--no-nvram"),
        (True, True, "--no-nvram"),
        (False, True, "--no-extra-removable"),
    ],
)
def test_the_removable_path_is_written_only_if_wanted(wanted, by_default, last):
    assert commands.install_efi_grub("a", "/e", None, wanted, by_default).argv[-1] == last


async def test_options_are_read_from_their_own_column(computer):
    manual = "      --no-nvram      unlike\n" + " " * 29 + "--other\n  -s, --skip-fs-probe\n"
    computer.on_command = lambda _: Result(0, manual)
    options = await grub.install_options(Installation(computer.host))
    assert options == ("--no-nvram", "--skip-fs-probe")


def test_a_machine_recorded_without_its_tools_is_judged_by_its_packages():
    ubuntu = debian(packages=PACKAGES | {"grub2-common": "2.12-1ubuntu7"})
    assert plan_for(ubuntu).layout.removable_by_default
    assert not plan_for(debian()).layout.removable_by_default
    narrow = debian(packages=PACKAGES | {"grub-efi-ia32": "2.12"})
    assert codes(plan_for(narrow), "blocker") == ["uefi-32-bit"]
    assert codes(plan_for(narrow.but(firmware_bits=64)), "blocker") == []


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot takes root")
async def test_the_systems_own_shell_finds_a_mistake_in_grubs_settings(scratch):
    shell = shutil.which("sh")
    linked = subprocess.run(["ldd", shell], capture_output=True, text=True, check=True).stdout
    for path in (shell, *(word for word in linked.split() if word.startswith("/"))):
        (scratch / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, scratch / path[1:])
    write_files(scratch, {"etc/default/grub": "A=1\n", "etc/default/grub.d/a.cfg": 'B="quiet\n'})
    setup = await probe_boot_setup(Installation(Host(), str(scratch)))
    assert list(setup.syntax_errors) == ["/etc/default/grub.d/a.cfg"]
    plan = plan_for(debian(boot_setup=setup))
    assert "would fail on /etc/default/grub.d/a.cfg" in found(plan, "grub-settings")[0][1]


@pytest.mark.parametrize(("keys", "refused"), [(False, True), (True, False), (None, False)])
def test_dropbear_without_a_key_is_no_way_in(keys, refused):
    machine = debian(
        packages=PACKAGES | {"dropbear-initramfs": "1"},
        session=Session(is_root=True, remote=True),
        boot_setup=BootSetup(has_remote_keys=keys),
    )
    plan = plan_for(machine, pool={"encryption": "native"})
    assert ("remote-encryption" in codes(plan, "blocker")) == refused


def entry(boot, root):
    return (
        f"\tmenuentry 'A' {{\n\t\tsearch --fs-uuid --set=root 00000000000000ff\n"
        f'\t\tlinux\t"/BOOT/{boot}/vmlinuz-6.8" root=ZFS="{root}" ro\n'
        f'\t\tinitrd\t"/BOOT/{boot}/initrd.img-6.8"\n\t}}\n'
    )


OWN, OTHER = entry("debian@", "rpool/ROOT/debian"), entry("other@", "tank/other")


@pytest.mark.parametrize(
    ("entries", "faults"),
    [
        (OWN + entry("debian@copied", "rpool/ROOT/debian@copied") + OTHER, []),
        (OTHER + OWN, ["grub.cfg has root=ZFS=tank/other, where the root is rpool/ROOT/debian."]),
        ("", ["grub.cfg starts no kernel."]),
    ],
)
def test_the_audit_reads_ubuntus_menu(entries, faults):
    config = "".join(
        f"### BEGIN /etc/grub.d/{name} ###\n{text}### END /etc/grub.d/{name} ###\n"
        for name, text in (("10_linux", ""), ("10_linux_zfs", entries))
    )
    system = Expected(plan_for(debian()).layout.environment, grub_uuid("255"), is_default=True)
    assert menu_faults(config, system, ["6.8"]) == faults


@pytest.mark.parametrize(
    ("started_by", "code"), [("systemd-boot 257", "no-grub"), ("GRUB 2.12", "other-loader")]
)
async def test_another_boot_loader_would_displace_grub(computer, started_by, code):
    variable = "sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
    (computer.root / variable).write_bytes(b"\6\0\0\0" + f"{started_by}\0".encode("utf-16-le"))
    assert await blockers_of(computer) == ["no-grub"] * (code == "no-grub")
    computer.packages.append("systemd-boot")
    assert await blockers_of(computer) == [code]


async def test_the_review_lists_the_changed_lines(computer, control):
    async with wizard(control) as user:
        await user.accepts(*TO_THE_REVIEW)
        await user.sees("entries to copy")
        await user.press("f3")
        seen = user.screen
        for _ in range(12):
            await user.press("pagedown")
            seen += user.screen
    assert "- UUID=old-root / ext4 defaults" in seen
    assert "- resume=/dev/vda9" in seen
