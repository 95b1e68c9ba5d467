"""A disk's own sectors, read and written past the kernel's cache."""

import contextlib
import fcntl
import mmap
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from zinstall.model.errors import Failure

Writes = Mapping[int, bytes]
"""By their first sectors. A power cut can keep any of the sectors, and lose the others."""


class Sectors:
    def __init__(self, fd: int, name: str, size: int) -> None:
        self._fd, self.name, self.size = fd, name, size
        self.count = os.lseek(fd, 0, os.SEEK_END) // size

    def read(self, first: int, count: int = 1) -> bytes:
        with mmap.mmap(-1, count * self.size) as aligned:
            return aligned[: os.preadv(self._fd, [aligned], first * self.size)]

    def write(self, stages: Iterable[Writes]) -> None:
        """Each stage is on the medium before the next begins."""
        for stage in stages:
            for first, data in stage.items():
                with mmap.mmap(-1, -(-len(data) // self.size) * self.size) as aligned:
                    aligned.write(data)
                    if os.pwritev(self._fd, [aligned], first * self.size) != len(aligned):
                        raise Failure(f"{self.name} took only a part of a write.")
            os.fsync(self._fd)


@contextlib.contextmanager
def opened(path: Path, sector: int, writable: bool = False) -> Iterator[Sectors]:
    """The lock keeps udev, and any partitioner that honours it, from a half-made change."""
    # The cache of a whole disk does not follow what is written through its partitions.
    direct = os.O_DIRECT if stat.S_ISBLK(path.stat().st_mode) else 0
    fd = os.open(path, direct | (os.O_RDWR if writable else os.O_RDONLY))
    try:
        fcntl.flock(fd, fcntl.LOCK_EX if writable else fcntl.LOCK_SH)
        yield Sectors(fd, str(path), sector)
    finally:
        os.close(fd)
