"""Which mounts can be seen, and where the files under a path really lie."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from zinstall.model.paths import is_within, relative, tidy, unescape
from zinstall.system.confined import mount_id
from zinstall.system.host import Host

_OVERLAY_LAYERS = ("lowerdir", "lowerdir+", "datadir+", "upperdir", "workdir")


class MountLine(NamedTuple):
    id: int
    parent: int
    number: str
    subtree: str
    target: str
    filesystem: str
    source: str
    mount_options: tuple[str, ...]
    filesystem_options: tuple[str, ...]

    @property
    def options(self) -> tuple[str, ...]:
        return self.mount_options + self.filesystem_options


def read_lines(mountinfo: str) -> list[MountLine]:
    lines = []
    for line in filter(None, mountinfo.split("\n")):
        head, _, tail = (part.split(" ") for part in line.partition(" - "))
        places = unescape(head[3]), unescape(head[4])
        options = tuple(head[5].split(",")), tuple(tail[2].split(","))
        ids = int(head[0]), int(head[1])
        lines.append(MountLine(*ids, head[2], *places, tail[0], unescape(tail[1]), *options))
    return lines


def covered(lines: list[MountLine]) -> set[int]:
    """The mounts that their own path no longer leads to."""
    known = {line.id for line in lines}
    places: dict[int, set[str]] = defaultdict(set)
    children: dict[int, list[MountLine]] = defaultdict(list)
    for line in lines:
        # A walk starts at the process's root, and so never meets what was mounted over that.
        if line.parent in known and line.target != "/":
            places[line.parent].add(line.target)
            children[line.parent].append(line)
    hidden, pending = set(known), [x for x in lines if x.parent not in known or x.parent == x.id]
    while pending:
        line = pending.pop()
        on_it = places[line.id]
        if line.target not in on_it:
            hidden.discard(line.id)
        pending += [
            child
            for child in children[line.id]
            if on_it.isdisjoint(map(str, PurePosixPath(child.target).parents))
        ]
    return hidden


class MountTree:
    def __init__(self, host: Host) -> None:
        lines = read_lines(host.read("/proc/self/mountinfo"))
        hidden = covered(lines)
        self._by_id = {line.id: line for line in lines}
        self.visible = [line for line in lines if line.id not in hidden]

    def below(self, folder: str) -> list[MountLine]:
        return [x for x in self.visible if x.target != folder and is_within(x.target, folder)]

    def holding(self, path: str) -> MountLine | None:
        """For a path without symlinks. A chroot's own mount is not listed."""
        present = next(p for p in (Path(path), *Path(path).parents) if os.path.exists(p))
        return self._by_id.get(mount_id(os.fsencode(present)))

    def origins(self, path: str, mount: MountLine | None = None) -> set[str]:
        """Names for its files that are the same through every bind, overlay, FUSE view or image."""
        found, followed, pending = set(), set(), [(path, mount or self.holding(path))]
        while pending:
            path, mount = pending.pop()
            if mount is None:
                found.add(tidy(f"/unlisted{path}"))
                continue
            inside = f"{mount.subtree}/{relative(path, mount.target)}"
            found.add(tidy(f"/{mount.number}/{inside}"))
            if mount.id not in followed:
                followed.add(mount.id)
                pending += [(each, self.holding(each)) for each in _made_from(mount, inside)]
        return found

    def shows_elsewhere(self, mount: MountLine) -> bool:
        """Whether its files can also be reached through another mount, as those of a bind can."""
        twins = {x.subtree for x in self.visible if x.number == mount.number and x != mount}
        return overlap(twins, {mount.subtree}) or any(map(os.path.isdir, _made_from(mount, "")))


def _made_from(mount: MountLine, inside: str) -> Iterator[str]:
    settings = (option.partition("=") for option in mount.options)
    lists = [value for key, _, value in settings if key in _OVERLAY_LAYERS]
    if mount.filesystem.partition(".")[0] == "fuse":
        lists.append(mount.source)
    layers = (unescape(layer) for each in lists for layer in re.split(r":+", each))
    for layer in (layer for layer in layers if layer.startswith("/")):
        if os.path.isdir(layer):
            yield os.path.realpath(layer + tidy(inside))
        elif os.path.isfile(layer):
            yield os.path.realpath(layer)
    yield from filter(None, map(image_of, layers_under(Host(), mount)))


def layers_under(host: Host, mount: MountLine) -> Iterator[Path]:
    """The folders in /sys of its device, and of each device that this one is made of."""
    # btrfs has a number that no block device has, and /dev/root is no device's name.
    places = [f"/sys/dev/block/{mount.number}"]
    if mount.source.startswith("/dev/"):
        places.append(f"/sys/class/block/{host.path(mount.source).resolve().name}")
    pending = [path.resolve() for path in map(host.path, places) if path.exists()][:1]
    while pending:
        yield (device := pending.pop())
        if (device / "partition").exists():
            pending.append(device.parent)
        pending += [below.resolve() for below in device.glob("slaves/*")]


def image_of(device: Path) -> str | None:
    if not (device / "loop/backing_file").exists():
        return None
    image = os.fsdecode((device / "loop/backing_file").read_bytes()).removesuffix("\n")
    return os.path.realpath(image) if os.path.isfile(image) else None


def overlap(first: set[str], second: set[str]) -> bool:
    return any(is_within(a, b) or is_within(b, a) for a in first for b in second)
