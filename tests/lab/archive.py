"""Repositories that a guest reads from its share, for upgrades and for a first ZFS."""

from functools import partial
from pathlib import Path

from tests.lab import host, repository
from tests.lab.base import SUITE, base_tree, in_tree, kernel_version

APT = ("apt-get", "-y", "-o", "Dir::Cache::Archives=/spare", "-o", "APT::Sandbox::User=root")
# A guest unpacks zstd many times faster than xz. The contents stay as they are.
RECOMPRESS = r"""
    ls /spare/*.deb | xargs -P 2 -n 1 sh -ec '
        cd "$(mktemp -d)"
        ar x "$0"
        [ -e data.tar.xz ] || exit 0
        xzcat data.tar.xz | zstd -q >data.tar.zst
        rm "$0"; ar rc "$0" debian-binary control.tar* data.tar.zst; rm ./*'
"""


def current_archive():
    """All that the base tree has installed or spare, with its compiled modules in `prebuilt`."""
    return _cached("archive", _download_installed)


def next_kernel(suite=SUITE):
    """The kernel of the security archive, with its modules in `prebuilt`."""
    return _cached("next-kernel", partial(_install_next_kernel, suite), suite)


def offer(bench, name, archive):
    """The guest has it under /run/lab/NAME."""
    host.run("cp", "-r", "--reflink=auto", archive, bench.folder / "share" / name)


def _download_installed(tree):
    query = ("dpkg-query", "-W", "-f=${Package}=${Version} ")
    installed = in_tree(tree, *query, capture_output=True, text=True).stdout.split()
    in_tree(tree, "env", "--chdir=/spare", *APT, "download", *installed)
    return kernel_version(tree)


def _install_next_kernel(suite, tree):
    current = kernel_version(tree)
    host.run("rm", *(tree / "spare").glob("*.deb"))
    with (tree / "etc/apt/sources.list").open("a") as sources:
        print(f"deb {host.mirror()}-security {suite}-security main", file=sources)
    in_tree(tree, "apt-get", "update")
    wanted = ("--no-install-recommends", "linux-image-amd64", "linux-headers-amd64")
    in_tree(tree, "env", "INITRD=No", *APT, "install", *wanted)
    newer = [path.name for path in (tree / "usr/lib/modules").iterdir() if path.name != current]
    assert newer, "The security archive has no kernel that is newer than the base tree's."
    return newer[0]


def _cached(name, fill, suite=SUITE):
    base = base_tree(suite)
    final = host.cache_path(name, base, RECOMPRESS)
    if not final.exists():
        with host.building(final) as folder:
            host.run("cp", "-a", "--reflink=auto", base, tree := folder / "tree")
            in_tree(tree, "bash", "-c", repository.KEEP_MODULES, "bash", fill(tree))
            in_tree(tree, "sh", "-ec", RECOMPRESS)
            (tree / "srv/repo/pool/contrib").mkdir(parents=True)
            repository.make_repository(tree, suite, with_contrib=True)
            (tree / "srv/repo").rename(folder / "repo")
            Path(tree, repository.PREBUILT).rename(folder / "repo/prebuilt")
            host.run("rm", "-rf", "--one-file-system", tree)
    return final / "repo"
