"""The slow build: a Debian tree with the ZFS module compiled, and spare packages."""

from tests.lab import host

SUITE = "trixie"
INSTALLED = """
    linux-image-amd64 linux-headers-amd64 zfs-dkms zfsutils-linux zfs-zed initramfs-tools busybox
    zstd systemd-sysv udev dbus libpam-systemd python3 openssh-server cron rsync gdisk dosfstools
    efibootmgr smartmontools grub2-common acl attr libcap2-bin
""".split()
# Downloaded only: the flavours and the guests install these from a repository on their own disk.
SPARE = """
    zfs-initramfs grub-efi-amd64 grub-efi-amd64-signed shim-signed lvm2 mdadm cryptsetup-bin
    grub-pc-bin
""".split()
SPARE_ALONE = """
    grub-pc gdisk zfsutils-linux zfs-zed linux-headers-amd64
""".split()


def in_tree(tree, *argv, **options):
    """Run in a chroot whose /proc and /dev mounts end with the command."""
    script = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'
    return host.run("unshare", "--mount", "sh", "-c", script, tree, *argv, **options)


def kernel_version(tree):
    return next((tree / "usr/lib/modules").iterdir()).name


def base_tree(suite=SUITE):
    final = host.cache_path("base", suite, INSTALLED, SPARE, SPARE_ALONE)
    if not final.exists():
        with host.building(final) as folder:
            _bootstrap(suite, folder / "tree")
    return final / "tree"


def _bootstrap(suite, tree):
    host.run(
        "mmdebstrap",
        "--mode=root",
        "--variant=important",
        "--components=main,contrib",
        "--include=" + ",".join(INSTALLED),
        "--skip=cleanup/apt/lists",
        *(f"--aptopt={line}" for line in host.apt_checks()),
        suite,
        tree,
        host.mirror(),
    )
    (tree / "spare/partial").mkdir(parents=True)
    apt = ("apt-get", "-y", "-o", "Dir::Cache::Archives=/spare", "-o", "APT::Sandbox::User=root")
    in_tree(tree, "apt-get", "update")
    in_tree(tree, *apt, "install", "--download-only", "--no-install-recommends", *SPARE)
    in_tree(tree, "env", "--chdir=/spare", *apt, "download", *SPARE_ALONE)
