"""How well a source compresses, and where its bulk lies, for a target that is tight."""

import contextlib
import os
import zlib
from collections import Counter

_RECORD = 128 * 1024
_MOST_SAMPLES = 2000
_FOLDER_DEPTH, _FOLDERS = 3, 6


class Sampler:
    """Takes samples at equal distances through all the data, so each stands for as much of it."""

    def __init__(self, block_size: int) -> None:
        self._block_size, self._stride, self._passed = block_size, _RECORD, 0
        self._samples: list[tuple[bytes, int]] = []
        self._folders: Counter[str] = Counter()

    def add(self, path: bytes, shown: str, data: int) -> None:
        self._folders["/".join(os.path.dirname(shown).split("/")[: _FOLDER_DEPTH + 1])] += data
        while (offset := len(self._samples) * self._stride - self._passed) < data:
            self._samples.append((path, offset // _RECORD * _RECORD))
            if len(self._samples) == _MOST_SAMPLES:
                self._samples, self._stride = self._samples[::2], self._stride * 2
        self._passed += data

    def compressible(self) -> int:
        shares = [self._share_saved(*sample) for sample in self._samples]
        return int(self._passed * sum(shares) / len(shares)) if shares else 0

    def largest(self) -> dict[str, int]:
        return dict(self._folders.most_common(_FOLDERS))

    def _share_saved(self, path: bytes, offset: int) -> float:
        record = b""
        with contextlib.suppress(OSError):
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOATIME)
            with os.fdopen(fd, "rb", 0):
                # Holes were not counted, so they must not pass for data that compresses.
                record = os.pread(fd, _RECORD, os.lseek(fd, offset, os.SEEK_DATA))
        plain, packed = (-(-len(r) // self._block_size) for r in (record, zlib.compress(record, 1)))
        # ZFS stores a record as it is unless that saves an eighth.
        return 1 - packed / plain if plain and packed <= plain * 7 / 8 else 0
