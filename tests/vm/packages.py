"""Debian packages that a scenario puts on its guest's share."""

from pathlib import Path

from tests.lab import archive, host
from tests.lab.base import SUITE, base_tree
from tests.lab.guest import SHARE


def offer_package(guest, name, version=1, files=None, postinst=""):
    """Returns its path in the guest."""
    tree = guest.share / "package"
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
    contents = {
        "DEBIAN/control": f"{control}Maintainer: root\nDescription: for a scenario\n".encode(),
        **({"DEBIAN/postinst": f"#!/bin/sh -e\n{postinst}\n".encode()} if postinst else {}),
        **(files or {}),
    }
    for path, content in contents.items():
        (tree / path).parent.mkdir(0o755, parents=True, exist_ok=True)
        (tree / path).write_bytes(content)
        (tree / path).chmod(0o755)
    return _built(guest, tree, f"{name}_{version}.deb")


def offer_next_kernel(guest, suite=SUITE, signed=False):
    """Debian's package, with only the drivers that this guest has, and ZFS's modules added."""
    repo, tree = archive.next_kernel(suite), guest.share / "kernel"
    (modules,) = (repo / "prebuilt").iterdir()
    (package,) = repo.glob(f"pool/main/linux-image-{modules.name}_*.deb")
    host.run("dpkg-deb", "--raw-extract", package, tree)
    listing = guest.output("find /lib/modules/ -name '*.ko*'")
    used = {Path(path).name.partition(".")[0] for path in listing.split()}
    for path in [*tree.rglob("*.ko*")]:
        if path.name.partition(".")[0] not in used:
            path.unlink()
    if packed := [*tree.rglob("*.ko.xz")]:
        host.run("unxz", *packed)
    (folder,) = tree.glob(f"**/modules/{modules.name}")
    host.run("cp", "-r", modules / "module", folder / "updates")
    # Stripping takes a module's signature off.
    stripped = [*(folder / "updates" if signed else folder).rglob("*.ko")]
    host.run("strip", "--strip-unneeded", "-R.BTF", *stripped)
    if signed:
        guest.run(f"cp /var/lib/dkms/mok.key /var/lib/dkms/mok.pub {SHARE}")
        signer = next(base_tree(suite).glob("usr/lib/linux-kbuild-*/scripts/sign-file"))
        for module in stripped:
            host.run(signer, "sha256", guest.share / "mok.key", guest.share / "mok.pub", module)
    (tree / "DEBIAN/md5sums").unlink()
    return modules.name, _built(guest, tree, "kernel.deb")


def _built(guest, tree, name):
    host.run("dpkg-deb", "-Znone", "--root-owner-group", "--build", tree, guest.share / name)
    host.run("rm", "-r", tree)
    return f"{SHARE}/{name}"
