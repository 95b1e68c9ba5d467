"""What is mounted, and where the folders that get their own datasets really are."""

import contextlib
import json
import os
import re

from zinstall.model.machine import Mount, Swap
from zinstall.model.paths import tidy
from zinstall.model.tables import unescape
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts
from zinstall.system.tree import Tree

DOCKER_STORE = "/var/lib/docker"
_FOLDERS = (
    *("/home", "/root", "/var/log", "/var/cache", "/var/tmp"),
    *(DOCKER_STORE, "/var/lib/containerd", "/var/lib/containers"),
)


def probe_mounts(host: Host) -> tuple[Mount, ...]:
    return tuple(mount.but(used=_used(host, mount)) for mount in list_mounts(host))


def _used(host: Host, mount: Mount) -> int | None:
    # Only local disks: asking a dead network or FUSE mount never returns.
    if mount.source.startswith("/dev/") and not mount.filesystem.startswith("fuse"):
        with contextlib.suppress(OSError):
            usage = os.statvfs(host.path(mount.target))
            return (usage.f_blocks - usage.f_bfree) * usage.f_frsize
    return None


def probe_swaps(host: Host) -> tuple[Swap, ...]:
    rows = [line.split() for line in host.read("/proc/swaps").splitlines()[1:]]
    return tuple(
        Swap(path=unescape(r[0]), is_file=r[1] == "file", size=int(r[2]) * 1024) for r in rows
    )


def probe_folders(host: Host) -> dict[str, str]:
    tree = Tree(host.root)
    places = {folder: folder for folder in _FOLDERS}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        places[DOCKER_STORE] = str(json.loads(tree.read("/etc/docker/daemon.json"))["data-root"])
    found = {}
    for folder, place in places.items():
        with contextlib.suppress(PermissionError):
            if (real := tree.path(place)).is_dir():
                found[folder] = "/" + "/".join(real.relative_to(host.root).parts)
    return found


def probe_boot_size(host: Host) -> int:
    total = 0
    for folder, subfolders, files in os.walk(host.path("/boot")):
        subfolders[:] = [name for name in subfolders if not os.path.ismount(f"{folder}/{name}")]
        for name in files:
            with contextlib.suppress(OSError):
                total += os.lstat(f"{folder}/{name}").st_size
    return total


def probe_mount_units(host: Host) -> tuple[str, ...]:
    tree, folder = Tree(host.root), "/etc/systemd/system"
    units = (
        tree.read(f"{folder}/{name}") for name in tree.names(folder) if name.endswith(".mount")
    )
    return tuple(tidy(place) for unit in units for place in re.findall(r"(?m)^Where=(.*\S)", unit))
