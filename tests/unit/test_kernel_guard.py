"""The kernel guard's decisions. Here a module is its version, and an initramfs its own listing."""

import os

import pytest

from steps.boot.guards import guard_files, write_files
from tests.support.machines import debian, plan_for
from tests.support.shell_root import ShellRoot, needs_root
from zinstall.planner.boot.guards import KERNEL_GUARD, mend_command

pytestmark = needs_root
OLD, NEW = "6.12.9-amd64", "6.12.10-amd64"
IMAGE = (
    "usr/lib/modules/updates/zfs.ko.xz usr/lib/modules/updates/spl.ko usr/sbin/zpool usr/sbin/zfs "
    "usr/sbin/mount.zfs etc/hostid scripts/zfs usr/sbin/cryptsetup cryptroot/crypttab "
).replace(" ", "\n")
EFI = "/sys/firmware/efi/efivars"
STAND_INS = {
    "/bin/modinfo": """#!/bin/sh
        case $4 in
            vermagic) echo "$(cat /lib/modules/$2/updates/zfs.ko) SMP" ;;
            sig_key) cat /lib/modules/$2/key ;;
            *) echo /lib/modules/$2/updates/zfs.ko ;;
        esac""",
    "/bin/lsinitramfs": '#!/bin/sh\ngrep -v damaged "$2" && ! grep -q damaged "$2"',
    "/bin/update-initramfs": "#!/bin/sh\nrm -f /boot/initrd.img-$3; cat /next >/boot/initrd.img-$3",
    "/bin/dkms": '#!/bin/sh\n[ -e /compiles ] && echo "$5" >/lib/modules/$5/updates/zfs.ko',
    "/bin/dpkg": "#!/bin/sh",
    "/bin/apt-get": "#!/bin/sh",
    "/bin/update-grub": f"""#!/bin/sh
        grub_mkconfig_dir=/etc/grub.d GRUB_TOP_LEVEL=/boot/vmlinuz-{NEW}
        . /etc/default/grub.d/zz-zinstall-kernel.cfg
        printf '%s\\n' '### BEGIN /etc/grub.d/10_linux ###' "linux $GRUB_TOP_LEVEL ro" \\
            "initrd /initrd.img-${{GRUB_TOP_LEVEL#*-}}" >/boot/grub/grub.cfg""",
    "/boot/grub/grub.cfg": "",
    "/usr/src/zfs-2.3.9/dkms.conf": "",
    "/next": IMAGE,
}


@pytest.fixture
def system(scratch):
    files = guard_files(plan_for(debian()).layout.but(luks=True)) | STAND_INS
    for version in (OLD, NEW):
        files[f"/lib/modules/{version}/updates/zfs.ko"] = version
        files |= {f"/boot/vmlinuz-{version}": "kernel", f"/boot/initrd.img-{version}": IMAGE}
    return ShellRoot(scratch).furnish(files)


def hook(system, name="kernel/postinst.d"):
    status, said = system.run(f"/etc/{name}/zz-zinstall", NEW)
    assert status == 0
    return said


def started(system):
    return system.read("/boot/grub/grub.cfg").split("vmlinuz-")[1].split()[0]


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        (f"/lib/modules/{NEW}/updates/zfs.ko", None, "no working ZFS module"),
        (f"/lib/modules/{NEW}/updates/zfs.ko", OLD, "no working ZFS module"),
        (f"/boot/initrd.img-{NEW}", None, "no initramfs"),
        (f"/boot/initrd.img-{NEW}", f"{IMAGE}damaged", "a damaged initramfs"),
        (f"/boot/initrd.img-{NEW}", IMAGE.replace("cryptroot", "x 0 Jan 1 a"), "without crypttab"),
        *((f"/boot/initrd.img-{NEW}", IMAGE.replace(n, "x"), "without") for n in IMAGE.split()),
    ],
)
def test_a_broken_kernel_is_named_and_not_started_until_it_is_mended(system, path, text, cause):
    system.remove(path)
    if text:
        system.write(path, text)
    said = hook(system)
    assert (cause in said, mend_command(NEW) in said, started(system)) == (True, True, OLD)
    assert (
        mend_command(NEW) in system.run("sh", "-c", "PATH=/bin /etc/update-motd.d/95-zinstall")[1]
    )
    assert "6[.]12[.]9-amd64" in system.read("/etc/apt/apt.conf.d/90zinstall-kernel")
    system.write("/compiles", "")
    assert system.run(KERNEL_GUARD, "mend", NEW)[0] == 0
    assert (started(system), system.run(KERNEL_GUARD, "report")) == (NEW, (0, ""))


def test_a_mend_that_fails_says_what_is_left(system):
    system.remove(f"/lib/modules/{NEW}/updates/zfs.ko")
    status, said = system.run(KERNEL_GUARD, "mend", NEW)
    assert (status, f"apt-get purge linux-image-{NEW}" in said, started(system)) == (1, True, OLD)


def test_a_module_that_comes_later_gets_its_initramfs_unasked(system):
    system.write(f"/boot/initrd.img-{NEW}", IMAGE.replace("zfs.ko", "x"))
    assert "mend" not in hook(system, "kernel/header_postinst.d")
    assert started(system) == NEW


def test_a_spoilt_initramfs_gives_way_to_the_last_that_worked(system):
    hook(system)
    for version in (OLD, NEW):
        system.remove(f"/lib/modules/{version}/updates/zfs.ko")
        system.write(f"/boot/initrd.img-{version}", IMAGE.replace("zfs.ko", "x"))
    assert f"GRUB starts {NEW}" in hook(system, "initramfs/post-update.d")
    assert system.read(f"/boot/initrd.img-{NEW}") == IMAGE


def test_a_spare_that_was_put_back_is_reported_until_a_new_one_works(system):
    hook(system)
    system.write(f"/boot/initrd.img-{NEW}", "nothing")
    hook(system, "initramfs/post-update.d")
    assert "previous initramfs" in system.run(KERNEL_GUARD, "report")[1]
    system.run(KERNEL_GUARD, "mend", NEW)
    assert system.run(KERNEL_GUARD, "report") == (0, "")


def test_the_spare_outlives_a_dracut_that_writes_in_place(system):
    lister = STAND_INS["/bin/lsinitramfs"].replace("$2", "$1")
    write_files(system, {"/bin/dracut": "#!/bin/sh", "/bin/lsinitrd": lister})
    hook(system)
    system.path(f"/boot/initrd.img-{NEW}").write_text("damaged")
    hook(system)
    assert system.read(f"/boot/initrd.img-{NEW}") == IMAGE


def test_without_any_module_the_kernel_that_once_passed_is_started(system):
    system.remove(f"/lib/modules/{NEW}/updates/zfs.ko")
    hook(system)
    system.remove(f"/lib/modules/{OLD}/updates/zfs.ko")
    assert f"GRUB starts {OLD}" in hook(system)


def test_a_spare_is_for_one_build_of_one_kernel(system):
    hook(system)
    os.utime(system.path(f"/boot/vmlinuz-{NEW}"), (1, 1))
    system.write(f"/boot/initrd.img-{NEW}", "nothing")
    hook(system)
    assert started(system) == OLD
    system.remove(f"/boot/vmlinuz-{NEW}")
    hook(system, "kernel/postrm.d")
    assert system.names("/boot/zinstall-spare") == [OLD]


def test_the_owners_choice_of_kernel_stands_while_it_works(system):
    system.write("/etc/default/grub", f"GRUB_TOP_LEVEL=/boot/vmlinuz-{OLD}\n")
    assert system.run(KERNEL_GUARD, "default") == (0, "")
    system.remove(f"/boot/initrd.img-{OLD}")
    assert system.run(KERNEL_GUARD, "default") == (0, f"{NEW}\n")


@pytest.mark.parametrize(
    ("key", "validates", "expected"),
    [("41:4A:\n\t\t4B", True, NEW), ("41:4A:4C", True, OLD), ("", True, OLD), ("", False, NEW)],
)
def test_under_secure_boot_the_module_needs_an_enrolled_key(system, key, validates, expected):
    system.write(f"{EFI}/SecureBoot-1", "\6\0\0\0\1")
    system.write(f"{EFI}/MokSBStateRT-1", "\6\0\0\0" + "\1\0"[validates])
    system.write(f"{EFI}/MokListRT-1", "..AJK..")
    system.write(f"/lib/modules/{OLD}/key", "41:4A:4B")
    system.write(f"/lib/modules/{NEW}/key", key)
    hook(system)
    assert started(system) == expected
