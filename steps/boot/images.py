"""Looking into initramfs images."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.machine import Kernel
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.tables import crypttab_entries
from zinstall.planner.boot.guards import KERNEL_GUARD
from zinstall.system.installation import Installation
from zinstall.system.kernels import installed_kernels
from zinstall.system.lock import in_turn
from zinstall.system.tree import Tree

_ZFS_TOOLS = ("sbin/zpool", "sbin/zfs", "sbin/mount.zfs")
_MOUNTS_ROOT = {"initramfs-tools": "scripts/zfs", "dracut": "dracut-zfs-lib.sh"}


class Needs(NamedTuple):
    tool: str
    drivers: set[str]
    volumes: Mapping[str, str | None]
    """The LUKS volumes that it has to open, by name, with their devices where those are known."""
    retired: Sequence[str] = ()
    """Devices that it must not wait for."""
    dropbear: bool = False


def kernels_to_boot(tree: Tree) -> list[Kernel]:
    """Those with a ZFS module, and the newest unless the guard can hold that back."""
    kernels = installed_kernels(tree)
    can_hold = tree.exists(KERNEL_GUARD) and any(kernel.has_zfs for kernel in kernels)
    return [k for k in kernels if k.has_zfs or (k is kernels[-1] and not can_hold)]


def image_of(version: str) -> str:
    return f"/boot/initrd.img-{version}"


@contextlib.asynccontextmanager
async def scratch_folder(system: Installation, name: str) -> AsyncIterator[str]:
    """One that only root can read, by the system's own name for it."""
    # The chroot's /run is its own, and large. A running system's can be too small for an image.
    scratch = "/run" if system.root else "/var/tmp"
    folder = f"{scratch}/zinstall-{name}"
    remove = partial(system.host.query, "rm", "-rf", "--one-file-system", folder, root=system.root)
    # `health` can run beside a worker.
    async with in_turn(system.host.path(f"{RUNTIME_FOLDER}/{name}.lock")):
        await remove()
        system.tree.make_folder(scratch)
        system.tree.entry(folder).mkdir(0o700, exist_ok=bool(system.root))
        try:
            yield folder
        finally:
            await remove()


@contextlib.asynccontextmanager
async def unpacked(
    system: Installation, tool: str, image: str
) -> AsyncIterator[dict[Path, str] | None]:
    """Its files, each with its name in the image. None if it cannot be unpacked."""
    async with scratch_folder(system, "initramfs") as folder:
        temporary, top = f"TMPDIR={os.path.dirname(folder)}", system.tree.path(folder)
        unpack = (
            ("env", f"--chdir={folder}", temporary, "lsinitrd", "--unpack", image)
            if tool == "dracut"
            else ("env", temporary, "unmkinitramfs", image, folder)
        )
        result = await system.host.runner.run(command(*unpack, root=system.root), ok=None)
        if not result.ok and re.search("No space left|quota exceeded", result.err):
            raise Failure(f"{os.path.dirname(folder)} has no room to unpack {image} in.")
        files = (Path(at, name) for at, _, names in os.walk(top) for name in names)
        yield {path: f"/{path.relative_to(top)}" for path in files} if result.ok else None


async def image_faults(system: Installation, needs: Needs, version: str) -> list[str]:
    tree, image = system.tree, image_of(version)
    if not tree.exists(image):
        return [f"{image} is missing."]
    async with unpacked(system, needs.tool, image) as files:
        if files is None:
            return [f"{image} cannot be unpacked."]
        return [f"{image} {fault}." for fault in _content_faults(tree, version, needs, [*files])]


def _content_faults(tree: Tree, version: str, needs: Needs, files: list[Path]) -> Iterator[str]:
    def find(suffix: str) -> Path | None:
        return next((path for path in files if str(path).endswith(f"/{suffix}")), None)

    def content(suffix: str) -> str:
        path = find(suffix)
        return os.fsdecode(path.read_bytes()) if path and not path.is_symlink() else ""

    is_dracut = needs.tool == "dracut"
    needed = [*_ZFS_TOOLS, _MOUNTS_ROOT[needs.tool]]
    if needs.volumes:
        needed.append("systemd-cryptsetup" if is_dracut else "sbin/cryptsetup")
    if needs.dropbear:
        needed += ["sbin/dropbear", "bin/cryptroot-unlock", ".ssh/authorized_keys"]
    if lacking := [name for name in needed if not find(name)]:
        yield f"lacks {', '.join(lacking)}"
    modular = _module_names(tree.read(f"/lib/modules/{version}/modules.dep").split())
    modules = {"zfs"} | (needs.drivers | ({"dm_crypt"} if needs.volumes else set())) & modular
    for name in sorted(modules - _module_names(list(map(str, files)))):
        yield f"lacks the {name} module"
    if not tree.exists("/etc/hostid") or content("etc/hostid") != tree.read("/etc/hostid"):
        yield "does not have the host id that is in /etc/hostid"
    volumes = crypttab_entries(content("etc/crypttab" if is_dracut else "cryptroot/crypttab"))
    for name, source in needs.volumes.items():
        if not any(entry.name == name and source in (None, entry.source) for entry in volumes):
            yield f"does not unlock {name}"
    for source in sorted({entry.source for entry in volumes} & set(needs.retired)):
        yield f"still waits for {source}, on the old disk"


def _module_names(paths: list[str]) -> set[str]:
    names = (re.search(r"([^/]+)\.ko(\.\w+)?:?$", path) for path in paths)
    return {match[1].replace("-", "_") for match in names if match}
