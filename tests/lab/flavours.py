"""The source systems that scenarios convert, each derived from the base tree."""

import gzip
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.lab import host
from tests.lab.base import SUITE, in_tree

FILES = Path(__file__).parent / "files"


@dataclass(frozen=True)
class Flavour:
    name: str
    uefi: bool
    install: tuple[str, ...]
    remove: tuple[str, ...] = ()
    trimmed: bool = True
    separate_home: bool = False
    swap_partition: bool = False
    has_zfs: bool = True


STOCK_UEFI = Flavour(
    "stock-uefi",
    uefi=True,
    install=("grub-efi-amd64", "grub-efi-amd64-signed", "shim-signed"),
    remove=("gdisk",),
    trimmed=False,
    swap_partition=True,
)
SMALL_BIOS = Flavour("small-bios", False, ("grub-pc", "zfs-initramfs"), separate_home=True)
SMALL_UEFI = Flavour("small-uefi", True, ("grub-efi-amd64", "grub-pc-bin", "zfs-initramfs"))
BARE_BIOS = Flavour(
    "bare-bios",
    uefi=False,
    install=("grub-pc", "lvm2", "mdadm", "cryptsetup-bin"),
    remove=("zfs-dkms", "zfsutils-linux", "zfs-zed", "gdisk"),
    has_zfs=False,
)

UNUSED = """
    usr/share/doc usr/share/man usr/share/info usr/share/locale usr/share/i18n usr/share/vim
    usr/share/zoneinfo/right usr/share/bash-completion usr/src usr/include usr/lib/gcc
    usr/libexec/gcc usr/lib/linux-kbuild-* usr/lib/x86_64-linux-gnu/gconv
    usr/lib/x86_64-linux-gnu/lib*san.so* usr/lib/x86_64-linux-gnu/*.a usr/bin/*lto-dump*
    usr/lib/udev/hwdb.* var/lib/dkms/zfs usr/lib/modules/*/kernel/sound
    usr/share/perl usr/lib/x86_64-linux-gnu/perl usr/lib/x86_64-linux-gnu/libperl* usr/lib/linux
    usr/share/zoneinfo/[A-DF-TV-Z]* usr/bin/x86_64-linux-gnu-* usr/lib/x86_64-linux-gnu/ldscripts
    usr/lib/x86_64-linux-gnu/libgprofng* usr/lib/python3*/test usr/bin/vim* usr/lib/file
    var/lib/dpkg/info/*.md5sums var/lib/dpkg/info/*.symbols var/lib/dpkg/info/*.shlibs
""".split()
USED_MODULES = {
    "drivers": "ata block char md nvme scsi usb virtio".split(),
    "drivers/char": ["hw_random"],
    "drivers/char/hw_random": ["virtio-rng", "rng-core"],
    "drivers/md": "dm-mod dm-crypt md-mod raid1".split(),
    "drivers/nvme": ["common", "host"],
    "drivers/usb/host": "xhci-hcd xhci-pci xhci-pci-renesas".split(),
    "drivers/usb/storage": ["usb-storage"],
    "fs/nls": "nls_ascii nls_cp437 nls_utf8".split(),
    "drivers/scsi": "scsi_mod scsi_common sd_mod sg virtio_scsi".split(),
    "drivers/usb": "common core host storage".split(),
    "drivers/ata": "ahci libahci libata ata_piix".split(),
    "drivers/block": "virtio_blk loop".split(),
    "fs": "9p autofs binfmt_misc efivarfs ext4 fat jbd2 mbcache netfs nls".split(),
    "net": ["9p"],
}
NO_INITRAMFS_UPDATES = "etc/initramfs-tools/update-initramfs.conf"


def kernel_version(tree):
    return next((tree / "usr/lib/modules").iterdir()).name


def build_tree(flavour, base, tree):
    host.run("cp", "-a", "--reflink=auto", base, tree)
    if not flavour.has_zfs:
        _package_prebuilt_module(tree)
    _make_repository(tree, with_contrib=flavour.has_zfs)
    settings = (tree / NO_INITRAMFS_UPDATES).read_text()
    (tree / NO_INITRAMFS_UPDATES).write_text("update_initramfs=no\n")
    in_tree(tree, "apt-get", "update")
    in_tree(tree, "apt-get", "install", "-y", "--no-install-recommends", *flavour.install)
    if flavour.remove:
        in_tree(tree, "apt-get", "purge", "-y", *flavour.remove)
    (tree / NO_INITRAMFS_UPDATES).write_text(settings)
    in_tree(tree, "sh", input=(FILES / "furnish.sh").read_bytes())
    if flavour.trimmed:
        _trim(tree)
    in_tree(tree, "update-initramfs", "-u")


def _package_prebuilt_module(tree):
    """Stand a compiled module in for zfs-dkms, since compiling it under emulation takes hours."""
    kernel = kernel_version(tree)
    package = tree / "tmp/prebuilt"
    modules = f"usr/lib/modules/{kernel}/updates/dkms"
    shutil.copytree(tree / modules, package / modules)
    query = ("dpkg-query", "-W", "-f=${Version}", "zfs-dkms")
    version = in_tree(tree, *query, capture_output=True, text=True).stdout
    (package / "DEBIAN").mkdir()
    (package / "DEBIAN/control").write_text(
        f"Package: zfs-dkms\nVersion: {version}\nArchitecture: all\nProvides: zfs-modules\n"
        "Maintainer: zinstall lab\nDescription: the ZFS module, already compiled\n"
    )
    (package / "DEBIAN/postinst").write_text(f"#!/bin/sh\ndepmod {kernel}\n")
    (package / "DEBIAN/postinst").chmod(0o755)
    in_tree(tree, "dpkg-deb", "--build", "/tmp/prebuilt", "/spare/zfs-dkms_prebuilt_all.deb")
    shutil.rmtree(package)


def _make_repository(tree, with_contrib):
    """Guests have no network, so their only apt source is a folder laid out like Debian's."""
    repository = tree / "srv/repo"
    for package in (tree / "spare").glob("*.deb"):
        pool = repository / "pool" / ("contrib" if package.name.startswith("zfs") else "main")
        pool.mkdir(parents=True, exist_ok=True)
        package.rename(pool / package.name.replace("%3a", "."))
    shutil.rmtree(tree / "spare")
    release = [f"Origin: Debian\nSuite: stable\nCodename: {SUITE}\nArchitectures: amd64"]
    release.append("Components: main contrib\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:")
    for component in ("main", "contrib"):
        scan = ("env", "--chdir=/srv/repo", "dpkg-scanpackages", f"pool/{component}")
        index = in_tree(tree, *scan, capture_output=True).stdout
        for name, content in (("Packages", index), ("Packages.gz", gzip.compress(index))):
            relative = f"{component}/binary-amd64/{name}"
            (repository / "dists" / SUITE / relative).parent.mkdir(parents=True, exist_ok=True)
            (repository / "dists" / SUITE / relative).write_bytes(content)
            release.append(f" {hashlib.sha256(content).hexdigest()} {len(content)} {relative}")
    (repository / "dists" / SUITE / "Release").write_text("\n".join(release) + "\n")
    components = "main contrib" if with_contrib else "main"
    source = f"deb [trusted=yes] file:/srv/repo {SUITE} {components}\n"
    (tree / "etc/apt/sources.list").write_text(source)


def _trim(tree):
    doomed = [path for pattern in UNUSED for path in tree.glob(pattern)]
    modules = tree / "usr/lib/modules" / kernel_version(tree) / "kernel"
    for folder, used in USED_MODULES.items():
        doomed += [path for path in (modules / folder).iterdir() if _stem(path) not in used]
    host.run("rm", "-rf", "--one-file-system", *doomed)
    (tree / "etc/initramfs-tools/conf.d/fast").write_text("COMPRESS=zstd\nCOMPRESSLEVEL=1\n")
    in_tree(tree, "depmod", kernel_version(tree))


def _stem(path):
    return path.name.partition(".")[0]
