"""The earlier versions of a file or folder, in the snapshots of its dataset."""

import hashlib
import os
import stat
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from steps.common.copying_out import copy_out, taken
from steps.environments.store import viewed
from zinstall.model.environments import Version
from zinstall.model.errors import BadInput
from zinstall.model.paths import nearest, relative
from zinstall.model.sizes import MIB
from zinstall.model.text import shortened
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.listing import facts_of, list_tree
from zinstall.system.mounts import list_mounts
from zinstall.system.threads import Stop, in_thread
from zinstall.system.tree import Tree

LARGEST_READ = 64 * MIB
_KINDS: dict[int, Literal["file", "folder", "link"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}


class _History(NamedTuple):
    path: str
    mountpoint: str
    inside: str
    """The path within the dataset."""
    sources: dict[str, tuple[str, int]]
    """What to mount and when it was made, by the name that is shown, oldest first."""


def _resolved(host: Host, given: str) -> str:
    """A link in the last place is what is meant, unless a slash follows it."""
    if not given:
        raise BadInput("The path is empty.")
    real = Tree(host.root).entry(given if given[0] == "/" else f"{os.getcwd()}/{given}")
    return os.path.normpath(f"/{real.relative_to(host.root)}")


async def _history(host: Host, given: str) -> _History:
    path = _resolved(host, given)
    mounts = {mount.target: mount for mount in list_mounts(host) if not mount.covered}
    mount = mounts[nearest(path, mounts)]
    if mount.filesystem != "zfs" or "@" in mount.source:
        raise BadInput(f"{shortened(path)} is not in a ZFS dataset, so it has no snapshots.")
    dataset, parent = mount.source, mount.source.rpartition("/")[0]
    is_environment = mount.target in ("/", "/boot") and parent.endswith(("/ROOT", "/BOOT"))
    top = parent if is_environment else dataset
    rows = await zfs.list_columns(host, "filesystem,snapshot", "name,creation", top)
    sources = {}
    for full, created in rows:
        holder, _, snapshot = full.partition("@")
        if holder == dataset and snapshot:
            sources[snapshot] = full, int(created)
        elif is_environment and holder != dataset and holder.rpartition("/")[0] == parent:
            sources[relative(full, parent)] = full, int(created)
    inside = f"{mount.subtree.rstrip('/')}/{relative(path, mount.target)}"
    return _History(path, mount.target, inside, sources)


async def list_versions(host: Host, given: str) -> list[Version]:
    """Oldest first."""
    history = await _history(host, given)
    async with viewed(host, history.mountpoint) as folder:
        own = Tree(host.path(folder)).entry(f"/{relative(history.path, history.mountpoint)}")
        present = await in_thread(partial(_describe, own))
    versions: dict[bytes, Version] = {}
    for name, (source, created) in history.sources.items():
        async with viewed(host, source) as folder:
            path = _in(host, folder, history)
            found = await in_thread(partial(_describe, path)) if path else None
        if found:
            digest, version = found
            is_current = present is not None and present[0] == digest
            versions[digest] = version.but(snapshot=name, taken=created, is_current=is_current)
    return sorted(versions.values(), key=lambda version: (version.modified, version.taken))


def _in(host: Host, folder: str, history: _History) -> Path | None:
    """Not by way of a link, which could lead to the files of another user."""
    path = host.path(folder) / history.inside.strip("/")
    is_direct = Tree(host.path(folder)).entry(history.inside) == path
    return path if is_direct and os.path.lexists(path) else None


def _describe(path: Path, stop: Stop) -> tuple[bytes, Version] | None:
    """Small files are told apart by their contents, and all else by names, sizes and times."""
    if not os.path.lexists(path):
        return None
    facts, modified = facts_of(path), path.lstat().st_mtime_ns
    kind, size = _KINDS.get(stat.S_IFMT(facts.mode), "other"), facts.size
    digest = hashlib.sha256(repr(facts).encode())
    if kind == "file" and size <= LARGEST_READ:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    for entry in list_tree(path, stop) if kind == "folder" else ():
        digest.update(repr(entry).encode())
        size, modified = size + entry[1].size, max(modified, entry[1].modified)
    version = Version(snapshot="", taken=0, modified=modified // 10**9, kind=kind, size=size)
    return digest.digest(), version


async def restore(host: Host, given: str, snapshot: str, to: str | None = None) -> str:
    """The result is where it now is."""
    history = await _history(host, given)
    if snapshot not in history.sources:
        raise BadInput(f"There is no snapshot {shortened(snapshot)} that could hold {given}.")
    beside = f"{history.path}.{snapshot}"
    usual = beside if os.path.lexists(host.path(history.path)) else history.path
    destination = usual if to is None else _resolved(host, to)
    target = host.path(destination)
    if os.path.lexists(target):
        raise taken(destination)
    if not target.parent.is_dir():
        raise BadInput(
            f"There is no folder {os.path.dirname(destination)}. Restore that one, or name "
            "another path with --to."
        )
    async with viewed(host, history.sources[snapshot][0]) as folder:
        if (source := _in(host, folder, history)) is None:
            raise BadInput(f"{snapshot} does not hold {history.path}.")
        await copy_out(host, source, target)
    return destination
