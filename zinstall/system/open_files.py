"""Which files processes can write to, by their names from here.

A process names a file as its own mount namespace does. Its mount tells the filesystem and the place
in it, and so the name under this system's mounts. Only those are touched: others could hang.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from zinstall.model.paths import is_within, nearest, relative, tidy, unescape
from zinstall.system.host import Host
from zinstall.system.mount_tree import MountLine, MountTree, read_lines
from zinstall.system.processes import descriptors, link_of, pids

if TYPE_CHECKING:
    from zinstall.model.machine import Mount

_SHARED_WRITABLE = re.compile(r"^\S+ rw.s \w+ (\w+):(\w+) (\d+) +(/.*)$", re.M)
_DELETED = " (deleted)"

FileKey = tuple[int, int]
"""The device and the inode, as stat gives them."""


def files_mapped_writable(host: Host, folders: Iterable[str]) -> set[FileKey]:
    """Files that can change without their ctime moving: only the first write to a page shows.

    On btrfs and under an overlay, maps has other numbers than stat, so the name has to serve.
    """
    mounts = {mount.target: mount for mount in MountTree(host).visible}
    holders = (mounts.get(nearest(os.path.realpath(folder), mounts)) for folder in folders)
    numbers = {mount.number for mount in holders if mount}
    names = cache(lambda: OpenNames(host, [m for m in mounts.values() if m.number in numbers]))
    keys = set()
    for pid in pids(host):
        with contextlib.suppress(OSError):
            found = _SHARED_WRITABLE.findall(host.read(f"/proc/{pid}/maps"))
            keys |= {(os.makedev(int(a, 16), int(b, 16)), int(inode)) for a, b, inode, _ in found}
            for path in names().mapped_in(pid) if found else ():
                with contextlib.suppress(OSError):
                    file = host.path(path).stat()
                    keys.add((file.st_dev, file.st_ino))
    return keys


class OpenNames:
    def __init__(self, host: Host, mounts: Sequence["Mount | MountLine"]) -> None:
        self._host, self._mounts = host, mounts
        self._own = read_lines(host.read("/proc/self/mountinfo"))
        self._tables: defaultdict[str, dict[int, MountLine]] = defaultdict(dict)
        seen = set()
        for pid in pids(host):
            namespace, root = link_of(host, pid, "ns/mnt"), link_of(host, pid, "root")
            if (namespace, root) not in seen:
                with contextlib.suppress(OSError):
                    # A chroot shortens the names of its mounts, but not those of its open files.
                    for line in read_lines(host.read(f"/proc/{pid}/mountinfo")):
                        whole = line._replace(target=tidy(f"{root}/{line.target}"))
                        self._tables[namespace][line.id] = whole
                        seen.add((namespace, root))
        self._by_id = {n: line for table in self._tables.values() for n, line in table.items()}

    def open_in(self, pid: int) -> Iterator[str]:
        for number, file in descriptors(self._host, pid).items():
            if file.is_writable and file.name.startswith("/"):
                if line := self._by_id.get(file.mount):
                    yield from self._through(line, file.name)
                else:
                    yield from self._in_unlisted_mount(f"/proc/{pid}/fd/{number}", file.name)

    def mapped_in(self, pid: int) -> Iterator[str]:
        table = self._tables[link_of(self._host, pid, "ns/mnt")].values()
        maps = self._host.read(f"/proc/{pid}/maps")
        for major, minor, _, shown in set(_SHARED_WRITABLE.findall(maps)):
            name, number = shown.replace("\\012", "\n"), f"{int(major, 16)}:{int(minor, 16)}"
            lines = [x for x in table if x.number == number or x.filesystem == "overlay"]
            if line := _holding(lines or self._own, name):
                # The kernel's own objects have names like files, as graphics memory has `/dmabuf:`.
                paths = self._through(line, name)
                yield from paths if line.number == number else filter(self._exists, paths)

    def of_image(self, name: str) -> Iterator[str]:
        """The kernel does not say in which namespace a loop device was set up."""
        for table in (self._own, *(table.values() for table in self._tables.values())):
            if line := _holding(table, name):
                yield from filter(self._exists, self._through(line, name))

    def _through(self, line: MountLine, name: str) -> Iterator[str]:
        inside = tidy(f"{line.subtree.removesuffix('//deleted')}/{relative(name, line.target)}")
        uppers = [o.removeprefix("upperdir=") for o in line.options if o.startswith("upperdir=")]
        if uppers and (below := _holding(self._own, name := tidy(unescape(uppers[0]) + inside))):
            line, inside = below, tidy(f"{below.subtree}/{relative(name, below.target)}")
        views = (
            m for m in self._mounts if m.number == line.number and is_within(inside, m.subtree)
        )
        if view := max(views, key=lambda mount: len(mount.subtree), default=None):
            path = tidy(f"{view.target}/{relative(inside, view.subtree)}")
            # One that is not where it should be still counts, unless it has no name any more.
            is_there = self._exists(path)
            if self._host.path(path).is_file() if is_there else not path.endswith(_DELETED):
                yield path

    def _in_unlisted_mount(self, link: str, name: str) -> Iterator[str]:
        """As after a lazy unmount. Its name is then the best that can be had."""
        if not name.endswith(_DELETED):
            with contextlib.suppress(OSError):
                file = self._host.path(link)
                devices = {self._host.path(mount.target).stat().st_dev for mount in self._mounts}
                if file.is_file() and file.stat().st_dev in devices:
                    yield name

    def _exists(self, path: str) -> bool:
        return os.path.lexists(self._host.path(path))


def _holding(lines: Iterable[MountLine], name: str) -> MountLine | None:
    """The deepest, and of those the last to be mounted."""
    above = [line for line in lines if is_within(name, line.target)]
    return max(reversed(above), key=lambda line: len(line.target), default=None)
