"""How well a source compresses, and where its bulk lies, for a target that is tight."""

import contextlib
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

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
        saved = 0.0
        for path, samples in groupby(self._samples, key=lambda sample: sample[0]):
            with contextlib.suppress(OSError):
                for record in _records(path, (offset for _, offset in samples)):
                    saved += self._share_saved(record)
        return int(self._passed * saved / len(self._samples)) if self._samples else 0

    def largest(self) -> dict[str, int]:
        return dict(self._folders.most_common(_FOLDERS))

    def _share_saved(self, record: bytes) -> float:
        plain, packed = (-(-len(r) // self._block_size) for r in (record, zlib.compress(record, 1)))
        # ZFS stores a record as it is unless that saves an eighth.
        return 1 - packed / plain if plain and packed <= plain * 7 / 8 else 0


def _records(path: bytes, offsets: Iterable[int]) -> Iterator[bytes]:
    """Holes were not counted, so the offsets skip them, and no record has any."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOATIME)
    try:
        end = passed = 0
        for offset in offsets:
            while passed <= offset:
                start = os.lseek(fd, end, os.SEEK_DATA)
                end = os.lseek(fd, start, os.SEEK_HOLE)
                if end <= start:
                    return
                passed += end - start
            yield os.pread(fd, min(_RECORD, passed - offset), end - (passed - offset))
    finally:
        os.close(fd)
