"""Turns a copy of the base tree into a flavour's files, in a chroot on the host."""

from tests.lab import host, repository, trimming
from tests.lab.base import in_tree, kernel_version

# What protects or accounts for a real machine only costs time here.
FAST_KERNEL = (
    "mitigations=off init_on_alloc=0 randomize_kstack_offset=off transparent_hugepage=never "
    "audit=0 lsm=capability cgroup_disable=memory,pressure cryptomgr.notests nowatchdog nokaslr"
)
NO_INITRAMFS_UPDATES = "etc/initramfs-tools/update-initramfs.conf"
NO_DAEMONS = "usr/sbin/policy-rc.d"
USUAL_INITRAMFS = "update-initramfs -u"


def build_tree(flavour, base, tree):
    host.run("cp", "-a", "--reflink=auto", base, tree)
    settings = (tree / NO_INITRAMFS_UPDATES).read_text()
    (tree / NO_INITRAMFS_UPDATES).write_text("update_initramfs=no\n")
    (tree / NO_DAEMONS).write_text("#!/bin/sh\nexit 101\n")
    (tree / NO_DAEMONS).chmod(0o755)
    _install_packages(flavour, tree)
    (tree / NO_DAEMONS).unlink()
    (tree / NO_INITRAMFS_UPDATES).write_text(settings)
    in_tree(
        tree, "env", f"FAST_KERNEL={FAST_KERNEL}", "sh", input=flavour.script("furnish").encode()
    )
    if flavour.trimmed:
        trimming.trim(flavour, tree)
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
        repository.offer_zfs_dkms(tree, kernel_version(tree))
    repository.make_repository(tree, flavour.suite, with_contrib=flavour.has_zfs)
    in_tree(tree, "apt-get", "update")
    in_tree(tree, *install, *flavour.install)
    if flavour.remove:
        in_tree(tree, "apt-get", "purge", "-y", *flavour.remove)
