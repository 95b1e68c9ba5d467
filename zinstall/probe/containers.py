"""The image stores of Docker, podman and containerd, rootless ones included."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Literal

from zinstall.model.errors import UserError
from zinstall.model.machine import ContainerStore
from zinstall.model.paths import nearest
from zinstall.model.systems import COPYABLE
from zinstall.probe.filesystems import DOCKER_STORE, probe_folders, real_folder
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

Engine = Literal["Docker", "podman", "containerd"]
# In a store: where its driver is named, and what is there once it holds an image.
_SIGNS: dict[Engine, tuple[str, str]] = {
    "Docker": ("image/*/imagedb/content/sha256/*", r"image/([^/]+)/"),
    "podman": ("*-images/*/", r"([^/]+)-images/"),
    "containerd": ("io.containerd.snapshotter.v1.*/snapshots/*", r".*?\.v1\.([^/]+)/"),
}
_FIRST_USER = 1000


def probe_container_stores(system: Installation) -> tuple[ContainerStore, ...]:
    tree, stores = system.tree, []
    for engine, place in _places(system):
        pattern, naming = _SIGNS[engine]
        with contextlib.suppress(PermissionError):
            if real := real_folder(tree, place):
                folder = tree.path(real)
                signs = (re.match(naming, str(p.relative_to(folder))) for p in folder.glob(pattern))
                drivers = sorted({sign[1] for sign in signs if sign})
                stores += [ContainerStore(engine=engine, path=real, driver=d) for d in drivers]
    return tuple(dict.fromkeys(stores))


def _places(system: Installation) -> Iterator[tuple[Engine, str]]:
    tree = system.tree
    yield from _docker_places(probe_folders(tree).get(DOCKER_STORE, DOCKER_STORE))
    moved = _setting(tree, "/etc/containerd/config.toml", "root")
    yield "containerd", moved or "/var/lib/containerd"
    yield "podman", _podman_store(tree, "/etc/containers") or "/var/lib/containers/storage"
    filesystems = {mount.target: mount.filesystem for mount in system.mounts()}
    for user, home in re.findall(
        r"(?m)^[^:]*:[^:]*:(\d+):\d+:[^:]*:(/[^:]*)", tree.read("/etc/passwd")
    ):
        # Looking into a home on a dead server would never return.
        if int(user) >= _FIRST_USER and filesystems.get(nearest(home, filesystems)) in COPYABLE:
            moved = _setting(tree, f"{home}/.config/docker/daemon.json", "data-root")
            yield from _docker_places(moved or f"{home}/.local/share/docker")
            yield "containerd", f"{home}/.local/share/containerd"
            own = _podman_store(tree, f"{home}/.config/containers")
            yield "podman", own or f"{home}/.local/share/containers/storage"


def _docker_places(store: str) -> Iterator[tuple[Engine, str]]:
    """Where Docker runs a containerd of its own, as it does rootless, that has the images."""
    yield "Docker", store
    yield "containerd", f"{store}/containerd/daemon"


def _setting(tree: Tree, path: str, key: str) -> str | None:
    with contextlib.suppress(OSError, UserError, ValueError, KeyError, TypeError, RecursionError):
        parse = json.loads if path.endswith(".json") else tomllib.loads
        return place if (place := str(parse(tree.read(path))[key])).startswith("/") else None
    return None


def _podman_store(tree: Tree, settings: str) -> str | None:
    with contextlib.suppress(OSError):
        if chosen := re.search(
            r'(?m)^\s*graphroot\s*=\s*"(/[^"]*)"', tree.read(f"{settings}/storage.conf")
        ):
            return chosen[1]
    return None
