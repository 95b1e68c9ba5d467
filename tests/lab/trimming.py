"""Takes out of a flavour what no scenario uses, since every file and process is slow."""

import os
import re

from tests.lab import host
from tests.lab.base import in_tree, kernel_version

UNUSED = """
    usr/share/doc usr/share/man usr/share/info usr/share/locale usr/share/i18n usr/share/vim
    usr/share/bash-completion usr/share/lintian usr/share/bug usr/share/zsh usr/share/nano
    usr/share/common-licenses usr/share/zoneinfo/[!EU]* usr/share/zoneinfo/Europe
    usr/include usr/lib/gcc usr/libexec/gcc usr/lib/linux usr/lib/file usr/lib/udev/hwdb.*
    usr/bin/x86_64-linux-gnu-* usr/bin/*lto-dump* usr/bin/vim* usr/bin/perl5* usr/bin/pzstd
    usr/bin/grub-mkrescue usr/bin/grub-render-label usr/bin/grub-syslinux2cfg usr/sbin/grub-macbless
    usr/lib/grub/*/monolithic usr/lib/systemd/systemd-networkd* usr/lib/modules/*/kernel/sound
    var/lib/dkms/zfs var/cache/debconf/*-old var/lib/dpkg/*-old
    var/lib/dpkg/info/*.md5sums var/lib/dpkg/info/*.symbols var/lib/dpkg/info/*.shlibs
""".split()
UNUSED_LIBRARIES = """
    gconv ldscripts *.a *gprofng* lib*san.so* libisl* libmpfr* libmpc* libbfd* libopcodes* libctf*
    libslang* libnewt* libnftables* libmvec* perl-base/unicore/lib/[!P]* perl/*/CORE
    perl/*/auto/Encode/?? perl/*/auto/Unicode
""".split()
UNUSED_PYTHON = """
    test xmlrpc wsgiref venv pydoc_data dbm curses _pyrepl turtle* lib2to3 distutils
    encodings/cp[0257-9]* encodings/cp1[01]* encodings/iso* encodings/mac* encodings/euc*
""".split()
HEADERS = ["usr/src", "usr/lib/linux-kbuild-*"]
# What is left lets DKMS find the kernel's settings, and sign.
MOST_HEADERS = """
    usr/src/*-common/include/* usr/src/*-common/arch usr/src/*-amd64/include/* usr/src/*-amd64/arch
    usr/src/*/Module.symvers usr/src/*/vmlinux usr/lib/linux-kbuild-*/tools
    usr/lib/linux-kbuild-*/scripts/[!s]*
""".split()
PERL = "usr/share/perl usr/lib/x86_64-linux-gnu/perl usr/lib/x86_64-linux-gnu/libperl*".split()
MOST_PERL = """
    usr/share/perl/*/unicore/lib/[!P]* usr/share/perl/*/Test* usr/share/perl/*/TAP
    usr/share/perl/*/CPAN* usr/share/perl/*/ExtUtils usr/share/perl/*/Unicode usr/share/perl/*/Math
    usr/share/perl/*/Module usr/share/perl/*/Net usr/share/perl/*/App
""".split()
IDLE_UNITS = """
    dev-hugepages.mount dev-mqueue.mount sys-*.mount modprobe@.service *binfmt* e2scrub*
    getty-static.service grub-common.service ifupdown* networking.service smartmontools.service
    dpkg-db-backup.* fstrim.* ldconfig.service systemd-creds* systemd-hostnamed* systemd-pcr*
    systemd-pstore.service systemd-sysctl.service systemd-sysext* systemd-tpm2* systemd-hwdb*
    systemd-journal-catalog* systemd-sysusers.service systemd-update-* systemd-udev-load-cred*
    systemd-tmpfiles-setup-dev-early.service zfs-share.service
""".split()
IDLE_GENERATORS = "rc-local run ssh system-update sysv tpm2 veritysetup integritysetup".split()
USED_RULES = re.compile(
    r"udev-default|block|persistent-storage(-dm)?\.|zvol|zfs|vdev|drivers|systemd|btrfs|net-"
    r"|\bdm\b|lvm|\bmd\b|debian-compat"
)
USED_MODULES = {
    "arch/x86": ["crypto"],
    "drivers": "ata block char md net nvme scsi usb virtio".split(),
    "drivers/char": ["hw_random"],
    "drivers/char/hw_random": ["virtio-rng", "rng-core"],
    "drivers/md": "dm-mod dm-crypt md-mod raid1".split(),
    "drivers/net": ["virtio_net", "net_failover"],
    "drivers/nvme": ["common", "host"],
    "drivers/nvme/host": ["nvme", "nvme-core"],
    "drivers/usb/host": "xhci-hcd xhci-pci xhci-pci-renesas".split(),
    "drivers/usb/storage": ["usb-storage"],
    "fs/nls": "nls_ascii nls_cp437 nls_utf8".split(),
    "drivers/scsi": "scsi_mod scsi_common sd_mod sg virtio_scsi".split(),
    "drivers/usb": "common core host storage".split(),
    "drivers/ata": "ahci libahci libata ata_piix".split(),
    "drivers/block": "virtio_blk loop zram".split(),
    "fs": """
        9p autofs btrfs efivarfs ext4 fat fscache fuse jbd2 mbcache netfs nls overlayfs squashfs xfs
    """.split(),
    "net": ["9p", "core"],
    "net/9p": ["9pnet", "9pnet_virtio"],
    "net/core": ["failover"],
}
UNUSED_MODULES = re.compile(
    r"camellia|cast|serpent|twofish|blowfish|des|aegis|chacha|poly1305|curve25519|adiantum|aria"
    r"|streebog|wp512|rmd160|md4|fcrypt|tcrypt|^test_|^ts_|inject|^kvm|iosched|^bfq"
)
# Without a manager of its own, root's login is ready five seconds sooner.
NO_USER_MANAGER = (
    "[Service]\nType=oneshot\nRemainAfterExit=yes\nPAMName=\nExecStart=\nExecStart=true\n"
)
# mkinitramfs starts several processes for each use of a library, and one for each busybox name.
SHORTCUTS = {
    "hook-functions": (
        (r"env --unset=LD_PRELOAD ldd", "/lib64/ld-linux-x86-64.so.2 --list"),
        (
            r"(?s)nonoptlib=\$\(echo .*?\n\n",
            '[ ! -e "${DESTDIR}/usr${x#/usr}" ] || continue\n\t\tnonoptlib=${x}\n\n',
        ),
    ),
    "hooks/zz-busybox": (
        (
            r'ln "\$DESTDIR/bin/busybox" (.*)\ndone',
            r"""echo \1\ndone | perl -lne 'link "$ENV{DESTDIR}/bin/busybox", $_ or die $!'""",
        ),
    ),
}


def trim(flavour, tree):
    _trim_modules(flavour, tree)
    _remove(
        tree,
        *UNUSED,
        *(HEADERS if flavour.has_zfs else MOST_HEADERS),
        *(MOST_PERL if "sanoid" in flavour.spare else PERL),
        *(f"usr/lib/x86_64-linux-gnu/{name}" for name in UNUSED_LIBRARIES),
    )
    _trim_python(tree)
    _trim_the_boot(tree)
    _forget_removed_files(tree)
    in_tree(tree, "ldconfig")
    (tree / "etc/initramfs-tools/conf.d/fast").write_text("COMPRESS=zstd\nCOMPRESSLEVEL=1\n")
    if "dracut" not in flavour.fetch:
        _hasten_mkinitramfs(tree)


def _remove(folder, *patterns):
    host.run("rm", "-rf", "--one-file-system", *(p for each in patterns for p in folder.glob(each)))


def _trim_python(tree):
    """Bytecode alone takes half the entries."""
    (library,) = tree.glob("usr/lib/python3.*")
    for compiled in [*library.rglob("__pycache__/*.pyc")]:
        source = compiled.parents[1] / f"{_stem(compiled)}.py"
        compiled.rename(source.with_suffix(".pyc"))
        source.unlink(missing_ok=True)
    _remove(library, "**/__pycache__", *UNUSED_PYTHON)


def _trim_modules(flavour, tree):
    kernel = kernel_version(tree)
    modules = tree / "usr/lib/modules" / kernel
    doomed = [path for path in modules.rglob("*.ko*") if UNUSED_MODULES.search(path.name)]
    for folder, used in USED_MODULES.items():
        doomed += [path for path in modules.glob(f"kernel/{folder}/*") if _stem(path) not in used]
    host.run("rm", "-rf", "--one-file-system", *doomed)
    # Every boot, and every build of an initramfs, would unpack them again.
    if packed := [*modules.rglob("*.ko.xz")]:
        host.run("unxz", *packed)
    if not flavour.secure_boot:
        # Loading takes the square of a module's symbols: three seconds for ZFS. Signatures go too.
        every = ("find", "/usr/lib/modules", "/usr/local/lib", "-name", "*.ko")
        in_tree(tree, *every, "-exec", "strip", "--strip-unneeded", "-R.BTF", "{}", "+")
    in_tree(tree, "depmod", kernel)


def _trim_the_boot(tree):
    for units in ("usr/lib/systemd/system", "etc/systemd/system"):
        _remove(tree / units, *(f"**/{name}" for name in IDLE_UNITS), "*.wants/getty@tty1.service")
    _remove(tree / "etc/systemd/system", "smartd.service")
    generators = (f"systemd-{name}-generator" for name in IDLE_GENERATORS)
    _remove(tree / "usr/lib/systemd/system-generators", *generators)
    _remove(tree / "etc/grub.d", "*_debian_theme", "*_linux_xen")
    for rules in tree.glob("usr/lib/udev/rules.d/*"):
        if not USED_RULES.search(rules.name):
            rules.unlink()
    (tree / "etc/systemd/system/user@.service.d").mkdir()
    (tree / "etc/systemd/system/user@.service.d/none.conf").write_text(NO_USER_MANAGER)


def _forget_removed_files(tree):
    """dpkg reads all of these lists whenever it starts. It drops a package with nothing left."""
    for listing in tree.glob("var/lib/dpkg/info/*.list"):
        paths = listing.read_text().splitlines()
        kept = (p for p in paths if "/doc/" in p or os.path.lexists(f"{tree}{p}"))
        listing.write_text("".join(f"{path}\n" for path in kept))


def _hasten_mkinitramfs(tree):
    expected = _initramfs_contents(tree)
    for name, changes in SHORTCUTS.items():
        script = tree / "usr/share/initramfs-tools" / name
        for pattern, replacement in changes:
            text, count = re.subn(pattern, replacement, script.read_text())
            assert count == 1, f"{name} has changed: {pattern}"
            script.write_text(text)
    differences = _initramfs_contents(tree) ^ expected
    assert not differences, f"The shortcuts change what mkinitramfs builds: {differences}"


def _initramfs_contents(tree):
    """Without dropbear's home folder, whose name is random."""
    script = """
        mkinitramfs -o /tmp/image "$0"; unmkinitramfs /tmp/image /tmp/files; cd /tmp/files
        find . ! -type d ! -path '*/root-*' -printf '%p %m %s %l\\n'; rm -r /tmp/image /tmp/files
    """
    argv = ("sh", "-ec", script, kernel_version(tree))
    return set(in_tree(tree, *argv, capture_output=True, text=True).stdout.splitlines())


def _stem(path):
    return path.name.partition(".")[0]
