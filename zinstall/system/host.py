"""The machine as zinstall reaches it: its programs and its files."""

import errno
import os
from dataclasses import dataclass, field
from pathlib import Path

from zinstall.model.command import command
from zinstall.system.runner import Result, Runner, find_program

QUERY_SECONDS = 120

# What the kernel says of a pool, process or device that goes between the opening and the read.
_GONE_SINCE_OPENED = {"proc": (errno.EIO, errno.ESRCH), "sys": (errno.ENODEV,)}


@dataclass(frozen=True)
class Host:
    runner: Runner = field(default_factory=Runner)
    root: Path = Path("/")

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def read(self, absolute: str) -> str:
        """A system file's text, or nothing if there is no such file."""
        try:
            return os.fsdecode(self.path(absolute).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except OSError as error:
            if error.errno in _GONE_SINCE_OPENED.get(absolute.split("/")[1], ()):
                return ""
            raise

    def has_program(self, name: str) -> bool:
        return find_program(name) is not None

    @property
    def boot_id(self) -> str:
        return self.read("/proc/sys/kernel/random/boot_id").strip()

    @property
    def has_systemd(self) -> bool:
        return self.path("/run/systemd/system").is_dir()

    async def query(self, *argv: object, root: str | None = None) -> str:
        """The output of a quick command that must succeed."""
        quick = command(*argv, root=root)
        return (await self.runner.run(quick, timeout=QUERY_SECONDS, routine=True)).out

    async def attempt(self, *argv: object, root: str | None = None) -> Result:
        """The result of a quick command that may fail."""
        quick = command(*argv, root=root)
        return await self.runner.run(quick, ok=None, timeout=QUERY_SECONDS, routine=True)
