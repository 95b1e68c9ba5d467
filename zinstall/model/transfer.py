"""What to copy, and what a look at the files found."""

from collections.abc import Sequence
from operator import not_
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import Field

from zinstall.model.base import Frozen
from zinstall.model.command import Command, command
from zinstall.model.finding import Finding
from zinstall.model.sizes import KIB

EVERYTHING = ""
"""As a path that is left out: all that is in the volume's folder."""
WORKERS = range(1, 17)

Cargo = Literal["linked", "any", "plain", "sparse"]
"""What a shard holds. Plain files have no holes and no attributes. Sparse ones bypass rsync."""
_NEEDLESS = {"linked": [], "any": ["--no-H"], "plain": ["--no-H", "--no-A", "--no-X", "--no-S"]}


class Volume(Frozen):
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


class Difference(Frozen):
    path: str
    what: str

    def __str__(self) -> str:
        return f"{self.path}: {self.what}"


class Survey(Frozen):
    entries: int
    sizes: dict[str, int]
    """The room that each volume needs on the target, before compression."""
    findings: tuple[Finding, ...]
    compressible: Annotated[int, Field(exclude_if=not_)] = 0
    """What a light compression saves of that, if samples were taken."""
    largest: Annotated[dict[str, int], Field(exclude_if=not_)] = {}
    """The folders that need the most, if samples were taken."""

    @property
    def needed(self) -> int:
        return sum(self.sizes.values())


def rsync_command(
    volume: Volume, rules_file: str, options: Sequence[str], paths: Sequence[str]
) -> Command:
    """For the whole volume, or else for these paths in it."""
    source = volume.source.rstrip("/")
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
        *([f"{source}/./{path}" for path in paths] or [f"{source}/"]),
        volume.target.rstrip("/") + "/",
    )


def shard_options(cargo: Cargo, bytes_per_second: int | None = None) -> list[str]:
    return [
        "--relative",
        "--no-implied-dirs",
        "--checksum-choice=none",  # the data goes through a pipe, and never leaves this machine
        *_NEEDLESS[cargo],
        *([f"--bwlimit={max(1, bytes_per_second // KIB)}"] if bytes_per_second else []),
    ]
