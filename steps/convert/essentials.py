"""Whether a real system can do without some paths, by its own dpkg and its own symlinks."""

import os
import stat
from collections.abc import Collection, Iterator
from functools import partial

from zinstall.model.finding import Finding
from zinstall.model.paths import enclosing
from zinstall.planner.source.essentials import ESSENTIAL_PLACES, exclusion_findings, needed_finding
from zinstall.system import dpkg
from zinstall.system.installation import Installation
from zinstall.system.threads import Stop, in_thread

# What packages ship for people to read, or for chores that can be left undone.
_DISPENSABLE = {
    *(
        f"/usr/share/{name}"
        for name in """
            applications bash-completion bug common-licenses doc doc-base fish gdb gtk-doc help
            icons info lintian locale man menu pixmaps zsh
        """.split()
    ),
    *(f"/etc/cron.{name}" for name in ("d", "hourly", "daily", "weekly", "monthly")),
    *("/etc/logcheck", "/etc/logrotate.d", "/etc/skel", "/etc/update-motd.d"),
}
# Filled anew at each boot. Masked units, for one, are links to /dev/null.
_VOLATILE = ("/dev", "/proc", "/run", "/sys")


async def essential_findings(system: Installation, paths: Collection[str]) -> list[Finding]:
    """A blocker for each of `paths` that takes something needed with it."""
    known = list(exclusion_findings(paths))
    if known or not paths:
        return known
    files = await dpkg.package_files(system, await dpkg.needed_packages(system))
    return await in_thread(partial(_findings, str(system.tree.root), files, set(paths)))


def _findings(root: str, files: dict[str, str], paths: set[str], stop: Stop) -> list[Finding]:
    links, found = _Links(root), {}
    for needed, package in _needs(files):
        stop.check()
        way = links.way_to(needed)
        for step in (step for step in way if not enclosing(step, _VOLATILE)):
            path = enclosing(step, paths)
            if path and path not in found and _is_loss(root + way[-1], package):
                found[path] = needed_finding(path, needed, package)
    return [found[path] for path in sorted(found)]


def _needs(files: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield from ((place, "") for place in ESSENTIAL_PLACES)
    yield from (item for item in files.items() if not enclosing(item[0], _DISPENSABLE))


def _is_loss(path: str, package: str) -> bool:
    """A package's folders count only by their files: those of caches and logs are empty."""
    try:
        return not (stat.S_ISDIR(os.lstat(path).st_mode) and package)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


class _Links:
    def __init__(self, root: str) -> None:
        self._root = root
        self._ways: dict[str, tuple[str, ...]] = {"/": ("/",)}

    def way_to(self, path: str) -> tuple[str, ...]:
        """Each symlink that leads to `path`, as after a chroot, and last where it really is."""
        if path not in self._ways:
            self._ways[path] = (path,)  # ends a loop of links
            self._ways[path] = self._follow(path)
        return self._ways[path]

    def _follow(self, path: str) -> tuple[str, ...]:
        folder, _, name = path.rpartition("/")
        *passed, real = self.way_to(folder or "/")
        here = os.path.normpath(os.path.join(real, name))
        try:
            destination = os.readlink(self._root + here)
        except OSError:
            return (*passed, here)
        return (*passed, here, *self.way_to(os.path.join(real, destination)))
