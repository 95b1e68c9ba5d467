"""Whether ZFS will compile in the copy, as far as its source says so beforehand."""

import re

from zinstall.model.errors import Failure
from zinstall.planner.storage.pools import parse_version
from zinstall.system.kernels import installed_kernels
from zinstall.system.tree import Tree


def require_buildable(system: Tree, with_source: Tree) -> None:
    """`with_source` holds the files of the zfs-dkms that the copy will have."""
    names = [name for name in with_source.names("/usr/src") if re.match(r"zfs-\d", name)]
    kernels = installed_kernels(system)
    if not names or not kernels or kernels[-1].has_zfs:
        return
    name, kernel = max(names, key=lambda name: parse_version(name[4:])), kernels[-1].version
    refusal = f"ZFS {name[4:]} cannot be compiled for the newest kernel, {kernel}"
    most = re.search(r"(?m)^Linux-Maximum:\s*(\S+)", with_source.read(f"/usr/src/{name}/META"))
    if most and parse_version(kernel) > parse_version(most[1]):
        raise Failure(
            f"{refusal}: it supports Linux up to {most[1]}. "
            "Install a newer zfs-dkms, such as that of backports."
        )
    settings = with_source.read(f"/usr/src/{name}/dkms.conf")
    excluded = re.search(r'(?m)^BUILD_EXCLUSIVE_CONFIG="(.*)"', settings)
    features = system.read(f"/boot/config-{kernel}").split("\n")
    for option in re.findall(r"!(\w+)", excluded[1] if excluded else ""):
        if f"{option}=y" in features:
            raise Failure(f"{refusal}, which has {option}. Install a kernel without that.")
