"""What a tree holds, as far as that shows without reading its files."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from zinstall.system.threads import Stop


class Facts(NamedTuple):
    mode: int
    owner: tuple[int, int]
    size: int = 0
    modified: int = 0
    """In nanoseconds. A folder's is left out, since any passing file changes it."""
    link: str = ""


def facts_of(path: str | Path) -> Facts:
    found = os.lstat(path)
    basics = Facts(found.st_mode, (found.st_uid, found.st_gid))
    if stat.S_ISLNK(found.st_mode):
        return basics._replace(link=os.readlink(path))
    if stat.S_ISDIR(found.st_mode):
        return basics
    return basics._replace(size=found.st_size, modified=found.st_mtime_ns)


def list_tree(top: Path, stop: Stop) -> Iterator[tuple[str, Facts]]:
    """In a fixed order, by paths that begin with a slash. Links are not followed."""
    for folder, subfolders, files in os.walk(top):
        stop.check()
        subfolders[:] = sorted(name for name in subfolders if name != ".zfs")
        for path in (f"{folder}/{name}" for name in (*subfolders, *sorted(files))):
            try:
                yield path.removeprefix(str(top)), facts_of(path)
            except FileNotFoundError:
                continue
