"""Looking inside files."""

import errno
import os
from collections.abc import Iterator
from stat import S_IFMT

from zinstall.model.sizes import MIB
from zinstall.system.confined import Descriptor
from zinstall.system.threads import Stop
from zinstall.transfer.entry import Entry

CHUNK = MIB
_ZEROS = bytes(CHUNK)
_SMALLEST_HOLE = 4096
# Shorter holes may rightly be lost, since ZFS allocates whole records.
_LARGE_HOLE = 512 * 1024


def _open(path: bytes) -> Descriptor:
    # A live file may have become a pipe or a symlink since it was listed.
    return Descriptor(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))


def is_zeros(piece: bytes) -> bool:
    return _ZEROS.startswith(piece)


def _next_data(file: int, offset: int, size: int) -> int:
    try:
        return os.lseek(file, offset, os.SEEK_DATA)
    except OSError as error:
        return size if error.errno == errno.ENXIO else offset


def look_alike(source: os.stat_result, target: os.stat_result) -> bool:
    """rsync takes such files for equal."""
    return (
        source.st_mtime_ns == target.st_mtime_ns
        and source.st_size == target.st_size
        and S_IFMT(source.st_mode) == S_IFMT(target.st_mode)
    )


def is_mostly_holes(file: os.stat_result) -> bool:
    data = file.st_blocks * 512
    return file.st_size - data > max(MIB, data)


def has_holes(file: os.stat_result) -> bool:
    return file.st_size - file.st_blocks * 512 >= _SMALLEST_HOLE


def same_content(first_path: bytes, second_path: bytes, size: int, stop: Stop) -> bool:
    """For two files of that size. Holes that both have are skipped, so they cost nothing."""
    with _open(first_path) as first, _open(second_path) as second:
        offset = 0
        while offset < size:
            length = min(CHUNK, size - offset)
            chunk = os.pread(first, length, offset)
            if chunk != os.pread(second, length, offset):
                return False
            offset += len(chunk) or size
            if offset < size:
                stop.check()
                if is_zeros(chunk):
                    offset = min(_next_data(first, offset, size), _next_data(second, offset, size))
    return True


def holes_filled(source_path: bytes, source: Entry, target: Entry) -> bool:
    if source.size - source.allocated < _LARGE_HOLE or target.allocated < target.size:
        return False
    large = (hole for hole in _holes(source_path, source.size) if hole >= _LARGE_HOLE)
    return sum(large) >= source.size / 4


def _holes(path: bytes, size: int) -> Iterator[int]:
    """The length of each hole."""
    with _open(path) as file:
        offset = 0
        while offset < size and (start := os.lseek(file, offset, os.SEEK_HOLE)) < size:
            offset = max(_next_data(file, start, size), start + 1)
            yield offset - start
