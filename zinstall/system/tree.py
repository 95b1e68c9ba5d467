"""Editing another system's files from outside it."""

import os
from dataclasses import dataclass
from pathlib import Path

from zinstall.model.errors import Failure
from zinstall.model.sizes import MIB
from zinstall.system.files import read_plain, write_atomically
from zinstall.system.flags import lifted

MAX_SETTINGS_BYTES = 64 * MIB
_MAX_LINKS = 40


@dataclass(frozen=True)
class Tree:
    """A root folder in which symlinks resolve as they would after a chroot.

    Followed from outside, an absolute link such as /etc/fstab -> /srv/fstab would lead a write
    into the running system.
    """

    root: Path

    def path(self, absolute: str) -> Path:
        resolved: list[str] = []
        pending = absolute.split("/")[::-1]
        links = 0
        while pending:
            part = pending.pop()
            if part == "..":
                del resolved[-1:]
            elif part not in ("", "."):
                here = self.root.joinpath(*resolved, part)
                if not here.is_symlink():
                    resolved.append(part)
                    continue
                if (links := links + 1) > _MAX_LINKS:
                    raise Failure(f"{absolute} is a loop of symbolic links.")
                destination = os.readlink(here)
                if destination.startswith("/"):
                    resolved.clear()
                pending += destination.split("/")[::-1]
        return self.root.joinpath(*resolved)

    def entry(self, absolute: str) -> Path:
        """Like `path`, but a link in the last place is not followed."""
        folder, _, name = absolute.rpartition("/")
        return self.path(folder) / name

    def exists(self, absolute: str) -> bool:
        return self.path(absolute).exists()

    def free_bytes(self, folder: str) -> int:
        room = os.statvfs(self.path(folder))
        return room.f_bavail * room.f_frsize

    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(self.path(folder))) if self.path(folder).is_dir() else []

    def read(self, absolute: str) -> str:
        path = self.path(absolute)
        # A link to /dev/null is how units and settings are masked.
        if not path.exists() or path == self.root / "dev/null":
            return ""
        return os.fsdecode(read_plain(path, MAX_SETTINGS_BYTES))

    def make_folder(self, absolute: str) -> Path:
        self._make(self.path(absolute))
        return self.path(absolute)

    def _make(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make(folder.parent)
            with lifted(folder.parent):
                folder.mkdir(0o755)

    def write(self, absolute: str, content: str | bytes, mode: int = 0o644) -> None:
        """An existing file keeps its owner, mode and attributes, and on failure its content."""
        path = self.path(absolute)
        self._make(path.parent)
        with lifted(path, path.parent):
            if not path.is_char_device():  # masked, by a link to /dev/null
                write_atomically(path, os.fsencode(content), mode, keep_attributes=True)

    def link(self, absolute: str, destination: str) -> None:
        self.remove(absolute)
        path = self.entry(absolute)
        self._make(path.parent)
        with lifted(path.parent):
            path.symlink_to(destination)

    def remove(self, absolute: str) -> None:
        path = self.entry(absolute)
        with lifted(path, path.parent):
            path.unlink(missing_ok=True)
