"""The apt repository on a source's own disk, which stands in for Debian's mirror."""

import gzip
import hashlib
import shutil

from tests.lab.base import in_tree


def package_prebuilt_module(tree, kernel):
    """Stand a compiled module in for zfs-dkms, since compiling it under emulation takes hours."""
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


def make_repository(tree, suite, with_contrib):
    """Guests have no network, so their only apt source is a folder laid out like Debian's."""
    repository = tree / "srv/repo"
    for package in (tree / "spare").glob("*.deb"):
        pool = repository / "pool" / ("contrib" if package.name.startswith("zfs") else "main")
        pool.mkdir(parents=True, exist_ok=True)
        package.rename(pool / package.name.replace("%3a", "."))
    shutil.rmtree(tree / "spare")
    age = "oldstable" if suite == "bookworm" else "stable"
    release = [f"Origin: Debian\nSuite: {age}\nCodename: {suite}\nArchitectures: amd64"]
    release.append("Components: main contrib\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:")
    for component in ("main", "contrib"):
        scan = ("env", "--chdir=/srv/repo", "dpkg-scanpackages", f"pool/{component}")
        index = in_tree(tree, *scan, capture_output=True).stdout
        for name, content in (("Packages", index), ("Packages.gz", gzip.compress(index))):
            relative = f"{component}/binary-amd64/{name}"
            (repository / "dists" / suite / relative).parent.mkdir(parents=True, exist_ok=True)
            (repository / "dists" / suite / relative).write_bytes(content)
            release.append(f" {hashlib.sha256(content).hexdigest()} {len(content)} {relative}")
    (repository / "dists" / suite / "Release").write_text("\n".join(release) + "\n")
    components = "main contrib" if with_contrib else "main"
    source = f"deb [trusted=yes] file:/srv/repo {suite} {components}\n"
    (tree / "etc/apt/sources.list").write_text(source)
