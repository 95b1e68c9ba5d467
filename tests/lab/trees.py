"""Turns a copy of the base tree into a flavour's files, in a chroot on the host."""

from tests.lab import host, repository
from tests.lab.base import in_tree

UNUSED = """
    usr/share/doc usr/share/man usr/share/info usr/share/locale usr/share/i18n usr/share/vim
    usr/share/zoneinfo/right usr/share/bash-completion usr/src usr/include usr/lib/gcc
    usr/libexec/gcc usr/lib/linux-kbuild-* usr/lib/x86_64-linux-gnu/gconv
    usr/lib/x86_64-linux-gnu/lib*san.so* usr/lib/x86_64-linux-gnu/*.a usr/bin/*lto-dump*
    usr/lib/udev/hwdb.* var/lib/dkms/zfs usr/lib/modules/*/kernel/sound
    usr/lib/linux usr/share/zoneinfo/[A-DF-TV-Z]* usr/bin/x86_64-linux-gnu-*
    usr/lib/x86_64-linux-gnu/ldscripts
    usr/lib/x86_64-linux-gnu/libgprofng* usr/lib/python3*/test usr/bin/vim* usr/lib/file
    var/lib/dpkg/info/*.md5sums var/lib/dpkg/info/*.symbols var/lib/dpkg/info/*.shlibs
""".split()
PERL = "usr/share/perl usr/lib/x86_64-linux-gnu/perl usr/lib/x86_64-linux-gnu/libperl*".split()
USED_MODULES = {
    "drivers": "ata block char md net nvme scsi usb virtio".split(),
    "drivers/char": ["hw_random"],
    "drivers/char/hw_random": ["virtio-rng", "rng-core"],
    "drivers/md": "dm-mod dm-crypt md-mod raid1".split(),
    "drivers/net": ["virtio_net", "net_failover"],
    "drivers/nvme": ["common", "host"],
    "drivers/usb/host": "xhci-hcd xhci-pci xhci-pci-renesas".split(),
    "drivers/usb/storage": ["usb-storage"],
    "fs/nls": "nls_ascii nls_cp437 nls_utf8".split(),
    "drivers/scsi": "scsi_mod scsi_common sd_mod sg virtio_scsi".split(),
    "drivers/usb": "common core host storage".split(),
    "drivers/ata": "ahci libahci libata ata_piix".split(),
    "drivers/block": "virtio_blk loop zram".split(),
    "fs": """
        9p autofs binfmt_misc btrfs configfs efivarfs ext4 fat fscache fuse jbd2 mbcache netfs nls
        overlayfs xfs
    """.split(),
    "net": ["9p", "core"],
}
NO_INITRAMFS_UPDATES = "etc/initramfs-tools/update-initramfs.conf"
NO_DAEMONS = "usr/sbin/policy-rc.d"
USUAL_INITRAMFS = "update-initramfs -u"


def kernel_version(tree):
    return next((tree / "usr/lib/modules").iterdir()).name


def build_tree(flavour, base, tree):
    host.run("cp", "-a", "--reflink=auto", base, tree)
    settings = (tree / NO_INITRAMFS_UPDATES).read_text()
    (tree / NO_INITRAMFS_UPDATES).write_text("update_initramfs=no\n")
    (tree / NO_DAEMONS).write_text("#!/bin/sh\nexit 101\n")
    (tree / NO_DAEMONS).chmod(0o755)
    _install_packages(flavour, tree)
    (tree / NO_DAEMONS).unlink()
    (tree / NO_INITRAMFS_UPDATES).write_text(settings)
    in_tree(tree, "sh", input=flavour.script("furnish").encode())
    if flavour.trimmed:
        _trim(tree, UNUSED if "sanoid" in flavour.spare else UNUSED + PERL)
    in_tree(tree, "sh", "-eu", input=(flavour.script("initramfs") or USUAL_INITRAMFS).encode())


def _install_packages(flavour, tree):
    install = ("apt-get", "install", "-y", "--no-install-recommends")
    if flavour.fetch or flavour.spare:
        in_tree(tree, "apt-get", "update")
        in_tree(tree, *install, *flavour.fetch)
        in_tree(tree, "apt-get", "clean")
        into_spare = ("-o", "Dir::Cache::Archives=/spare", "-o", "APT::Sandbox::User=root")
        in_tree(tree, *install, "--download-only", *into_spare, *flavour.spare)
    if not flavour.has_zfs:
        repository.package_prebuilt_module(tree, kernel_version(tree))
    repository.make_repository(tree, flavour.suite, with_contrib=flavour.has_zfs)
    in_tree(tree, "apt-get", "update")
    in_tree(tree, *install, *flavour.install)
    if flavour.remove:
        in_tree(tree, "apt-get", "purge", "-y", *flavour.remove)


def _trim(tree, unused):
    doomed = [path for pattern in unused for path in tree.glob(pattern)]
    modules = tree / "usr/lib/modules" / kernel_version(tree) / "kernel"
    for folder, used in USED_MODULES.items():
        doomed += [path for path in modules.glob(f"{folder}/*") if _stem(path) not in used]
    host.run("rm", "-rf", "--one-file-system", *doomed)
    (tree / "etc/initramfs-tools/conf.d/fast").write_text("COMPRESS=zstd\nCOMPRESSLEVEL=1\n")
    in_tree(tree, "depmod", kernel_version(tree))


def _stem(path):
    return path.name.partition(".")[0]
