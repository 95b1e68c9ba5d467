"""Debian 12 without ZFS onto a mirror by the first release, guarded by this one, then upgraded."""

import shutil

import pytest

from tests.lab import archive, repository
from tests.lab.flavours import STOCK_OLD
from tests.lab.guest import SHARE
from tests.vm import checks
from tests.vm.released import released_zipapp
from tests.vm.test_behind import APT, kernel_in

pytestmark = pytest.mark.vm
INSTALLED = "/usr/local/sbin/zinstall"
FIRMWARE_ENTRIES = "sha256sum /sys/firmware/efi/efivars/Boot{Order,0}*"
# Files that play no part, and cost an emulated processor minutes at each upgrade or initramfs.
LIGHTEN = """
    set -f
    for path in /usr/share/{locale,doc,man} /lib/modules/*/kernel/{sound,net/netfilter} \\
        /lib/modules/*/kernel/drivers/{net,gpu,media,hid,iio,input,infiniband,hwmon,comedi,staging}
    do
        printf 'path-exclude=%s/*\\n' $path /usr$path
        sh -c "rm -rf $path/*"
    done >/etc/dpkg/dpkg.cfg.d/quick
    depmod; echo COMPRESSLEVEL=1 >/etc/initramfs-tools/conf.d/quick
"""
# The stand-in for the compile has no ZFS 2.3 for Linux 6.1, so that kernel loses its module.
UPGRADE = f"""
    cp -r {SHARE}/archive/prebuilt/* /{repository.PREBUILT}; rm /lib/modules/6.1.*/build
    sed -i 's,/srv/repo bookworm,{SHARE}/archive trixie,' /etc/apt/sources.list
    {APT} update; {APT} -o Dpkg::Options::=--force-confold full-upgrade
"""
# Each loader that a firmware can start, on each disk, is the installed one.
SAME_LOADERS = """
    for efi in $(blkid -t PARTLABEL=zinstall-efi -o device); do
        mount -o umask=0077 $efi /mnt
        for folder in BOOT debian; do
            cmp /mnt/EFI/$folder/grubx64.efi /usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed
        done
        cmp /mnt/EFI/BOOT/BOOTX64.EFI /usr/lib/shim/shimx64.efi.signed
        test ! -e /mnt/EFI/BOOT/fbx64.efi
        umount /mnt; echo same
    done
"""


def warnings_of(guest):
    findings = guest.run("zinstall health --json", expect=None).json()["findings"]
    return {f["code"]: f["advice"] for f in findings if f["level"] != "note"}


def convert_with_the_first_release(bench, disks):
    shutil.copy(released_zipapp(), bench.folder / "share/bin/released")
    guest = bench.boot(bench.old, *disks)
    guest.run(LIGHTEN)
    options = {"target": {"topology": "mirror"}, "pool": {"compression": "lz4"}}
    convert = checks.write_answers(guest, *(disk.by_id for disk in disks), **options)
    guest.run(f"{convert.replace('zinstall', 'released', 1)} --install-missing")
    expected = checks.source_manifest(guest)
    guest.power_off()
    return expected


def guard(guest):
    found = warnings_of(guest)
    assert found.keys() == {"unguarded", "zfs-source"}
    assert all("`zinstall guard`" in advice for advice in found.values())
    guest.run(f"zinstall guard; cmp {INSTALLED} {SHARE}/bin/zinstall")
    assert guest.output("ls /etc/apt/sources.list.d") == ""
    guest.run("grep 'bookworm main contrib' /etc/apt/sources.list")


def upgrade(guest):
    order = guest.output(FIRMWARE_ENTRIES)
    guest.run(UPGRADE, timeout=3 * 3600)
    assert guest.output(SAME_LOADERS).split() == ["same"] * 2
    assert guest.output(FIRMWARE_ENTRIES) == order
    guest.power_off()


def upgrade_the_pools(guest):
    checks.assert_new_system(guest)
    assert guest.output("uname -r") == kernel_in(archive.current_archive())
    assert guest.output("cat /etc/debian_version /sys/module/zfs/version").startswith("13.")
    assert "Enabled the following features on 'rpool'" in guest.output("zpool upgrade -a")
    guest.run("sed -i 's/quiet/& zinstall.wait=20/' /etc/default/grub")
    guest.run("zfs snapshot -r bpool@upgraded; update-grub")
    assert warnings_of(guest) == {}
    guest.power_off()


def boot_each_alone(bench, disks, expected):
    """By the removable path, and last by BIOS, whose GRUB no package of the system looks after."""
    for disk, variables in zip(disks * 2, [bench.variables] * 2 + [None], strict=False):
        bench.variables = variables
        guest = bench.boot(bench.throwaway(disk), fresh_firmware=True)
        assert guest.output("zpool list -Ho health rpool bpool").split() == ["DEGRADED"] * 2
        checks.assert_matches(guest, expected)


def test_debian_12_is_guarded_and_upgraded(make_bench):
    bench = make_bench(STOCK_OLD, unpacked=False)
    archive.offer(bench, "archive", archive.current_archive())
    disks = bench.new, bench.blank_disk("NEW2", "8G")
    expected = convert_with_the_first_release(bench, disks)
    guard(guest := bench.boot(*disks, fresh_firmware=True))
    upgrade(guest)
    upgrade_the_pools(bench.boot(*disks, fresh_firmware=True))
    boot_each_alone(bench, disks, expected)
