"""What is mounted, and where the folders that get their own datasets really are."""

import contextlib
import json
import os

from zinstall.model.data_places import DATA_PLACES
from zinstall.model.machine import BtrfsSubvolume, Mount, Swap
from zinstall.model.paths import enclosing, unescape
from zinstall.model.systems import COPYABLE
from zinstall.model.tables import (
    FstabEntry,
    array_entry,
    array_lines,
    fields_of,
    fstab_entries,
    unit_entry,
)
from zinstall.system import btrfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

DOCKER_STORE = "/var/lib/docker"
_FOLDERS = (
    *("/home", "/root", "/var/log", "/var/cache", "/var/tmp"),
    *(DOCKER_STORE, "/var/lib/containerd", "/var/lib/containers"),
)
_UNITS = "/etc/systemd/system"


def probe_mounts(system: Installation) -> tuple[Mount, ...]:
    return tuple(mount.but(used=_used(system, mount)) for mount in system.mounts())


def _used(system: Installation, mount: Mount) -> int | None:
    # Only local disks: asking a dead network or FUSE mount never returns.
    if (
        mount.source.startswith("/dev/")
        and not mount.covered
        and not mount.filesystem.startswith("fuse")
    ):
        with contextlib.suppress(OSError):
            usage = os.statvfs(system.host.path(system.outside(mount.target)))
            return (usage.f_blocks - usage.f_bfree) * usage.f_frsize
    return None


def probe_swaps(host: Host) -> tuple[Swap, ...]:
    rows = filter(None, map(fields_of, host.read("/proc/swaps").split("\n")[1:]))
    return tuple(
        Swap(path=unescape(r[0]), is_file=r[1] == "file", size=int(r[2]) * 1024) for r in rows
    )


def probe_folders(tree: Tree) -> dict[str, str]:
    places = {folder: folder for folder in _FOLDERS}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        places[DOCKER_STORE] = str(json.loads(tree.read("/etc/docker/daemon.json"))["data-root"])
    found = {folder: real_folder(tree, place) for folder, place in places.items()}
    return {folder: real for folder, real in found.items() if real}


def real_folder(tree: Tree, place: str) -> str | None:
    with contextlib.suppress(PermissionError):
        if (real := tree.path(place)).is_dir():
            return "/" + "/".join(real.relative_to(tree.root).parts)
    return None


def probe_workloads(system: Installation) -> dict[str, str]:
    tree, found = system.tree, {}
    filesystems = {mount.target: mount.filesystem for mount in system.mounts()}
    # Looking into a folder on a dead server would never return.
    elsewhere = {p for p, kind in filesystems.items() if p != "/" and kind not in COPYABLE}
    for place, kind in DATA_PLACES.items():
        with contextlib.suppress(PermissionError):
            real = None if enclosing(place, elsewhere) else real_folder(tree, place)
            if real and not enclosing(real, elsewhere) and tree.names(real):
                found[real] = kind
    return found


async def probe_subvolumes(system: Installation) -> tuple[BtrfsSubvolume, ...]:
    whole = (m for m in system.mounts() if f"subvol={m.subtree}" in m.options and not m.covered)
    filesystems = {m.number: m for m in reversed(list(whole)) if m.filesystem == "btrfs"}
    listed = [await btrfs.list_subvolumes(system, mount) for mount in filesystems.values()]
    return tuple(subvolume for some in listed for subvolume in some)


def probe_boot_size(tree: Tree) -> int:
    total = 0
    for folder, subfolders, files in os.walk(tree.path("/boot")):
        subfolders[:] = [name for name in subfolders if not os.path.ismount(f"{folder}/{name}")]
        for name in files:
            with contextlib.suppress(OSError):
                total += os.lstat(f"{folder}/{name}").st_size
    return total


def probe_units(tree: Tree) -> dict[str, FstabEntry]:
    paths = (
        f"{_UNITS}/{name}" for name in tree.names(_UNITS) if name.endswith((".mount", ".swap"))
    )
    entries = {path: unit_entry(tree.read(path)) for path in paths if tree.path(path).is_file()}
    return {path: entry for path, entry in entries.items() if entry.source}


def probe_mount_units(tree: Tree) -> tuple[str, ...]:
    return tuple(e.target for e in probe_units(tree).values() if e.filesystem != "swap")


def probe_fstab(system: Installation) -> tuple[FstabEntry, ...]:
    """Of a system that is not running, nothing else would show what its own units mount."""
    entries = fstab_entries(system.tree.read("/etc/fstab"))
    units = probe_units(system.tree).values() if system.root else ()
    return (*entries, *units)


def probe_arrays(tree: Tree) -> tuple[str, ...]:
    lines = array_lines(tree.read("/etc/mdadm/mdadm.conf"))
    return tuple(filter(array_entry, (" ".join(fields_of(line)) for line in lines)))
