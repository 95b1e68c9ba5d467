"""What to copy, and how rsync is told."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from zinstall.model.command import Command, command
from zinstall.model.plain import Plain
from zinstall.model.sizes import KIB

EVERYTHING = ""
"""As a path that is left out: all that is in the volume's folder."""
WORKERS = range(1, 17)
ENTRY_COST = 128 * KIB
"""About as many bytes as are copied in the time that an empty file takes."""


def cost_of(size: int, entries: int) -> int:
    return size + entries * ENTRY_COST


@dataclass(frozen=True, kw_only=True)
class Volume(Plain):
    """One folder tree that lies within one filesystem on each side."""

    name: str
    """Where the user knows it to be. Paths in reports start with this."""
    source: str
    target: str
    left_out: tuple[str, ...] = ()
    """Relative paths that are not copied, and are removed from the target."""
    untouched: tuple[str, ...] = ()
    """Relative paths that are neither read nor changed, such as other volumes."""
    target_mounts: tuple[str, ...] = ()
    """Relative paths of mounts in the target that are written to. Nothing is deleted in them."""

    def shown(self, relative: str) -> str:
        return str(PurePosixPath(self.name, relative))


@dataclass(frozen=True, kw_only=True)
class Difference(Plain):
    path: str
    what: str

    def __str__(self) -> str:
        return f"{self.path}: {self.what}"


def rsync_command(volume: Volume, rules_file: str, options: Sequence[str]) -> Command:
    return command(
        "rsync",
        "-aHAXXS",
        "--numeric-ids",
        "--modify-window=-1",  # compare nanoseconds too
        "--info=progress2",
        "--debug=send",  # names each file before it is opened, which is where rsync can hang
        "--from0",
        f"--filter=merge {rules_file}",
        *options,
        volume.source.rstrip("/") + "/",
        volume.target.rstrip("/") + "/",
    )


def list_options(list_file: str, bytes_per_second: int | None = None) -> list[str]:
    """For the paths in that file alone. Any user could read them on a command line."""
    return [
        f"--files-from={list_file}",
        "--no-implied-dirs",
        "--checksum-choice=none",  # the data goes through a pipe, and never leaves this machine
        *([f"--bwlimit={max(1, bytes_per_second // KIB)}"] if bytes_per_second else []),
    ]
