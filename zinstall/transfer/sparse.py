"""Copies a file that is mostly holes. rsync would read those as zeros, an hour for a terabyte."""

import contextlib
import errno
import os
from collections.abc import Iterator
from functools import partial
from stat import S_ISREG

from zinstall.system.confined import Descriptor
from zinstall.transfer.complaints import CHANGED, Outcome
from zinstall.transfer.content import CHUNK, is_zeros, look_alike
from zinstall.transfer.entry import read_attributes
from zinstall.transfer.filling import (
    PRIVATE,
    Advance,
    cut_short,
    for_reading,
    renamed_when_whole,
    write_at,
)
from zinstall.transfer.folders import imitate, make_folder
from zinstall.transfer.listing import VANISHED, SourceAndTarget

_READ = os.O_RDONLY | os.O_NONBLOCK


def copy_sparse(sides: SourceAndTarget, names: list[bytes], advance: Advance) -> Outcome:
    """`names` were those of one file when the scan saw them."""
    outcome, placed = Outcome(), dict[tuple[int, int], bytes]()
    # A name that has a copy already comes first, and the others are linked to it.
    for name in sorted(names, key=lambda name: not _current_copy(sides, name)):
        with contextlib.ExitStack() as stack:
            try:
                original = stack.enter_context(for_reading(partial(sides.original.open, name)))
            except VANISHED:
                outcome.vanished.append(name)
                continue
            except OSError as error:
                outcome.fail(sides.volume, name, error.strerror or "")
                continue
            if not S_ISREG((source := os.fstat(original)).st_mode):
                outcome.fail(sides.volume, name, CHANGED)
                continue
            step = "content"
            try:
                if first := placed.get((source.st_dev, source.st_ino)):
                    _link(sides, first, name)
                    continue
                if current := _current_copy(sides, name):
                    copy = stack.enter_context(sides.copy.open(name, _READ))
                else:
                    copy = _write(sides, name, original, source, advance, stack)
                placed[source.st_dev, source.st_ino], step = name, "attributes"
                if not (current and os.path.samestat(source, current)):
                    imitate(copy, source, read_attributes(original))
            except OSError as error:
                outcome.fail(sides.volume, name, error.strerror or "", step == "attributes")
    return outcome


def _current_copy(sides: SourceAndTarget, name: bytes) -> os.stat_result | None:
    """The scan has removed those that only look current."""
    try:
        copy = sides.copy.stat(name)
        return copy if look_alike(sides.original.stat(name), copy) else None
    except OSError:
        return None


@contextlib.contextmanager
def _replacing(sides: SourceAndTarget, name: bytes) -> Iterator[tuple[int, bytes]]:
    """The folder of `name`, and the name that the file has there until it is whole."""
    folder, last = os.path.split(name)
    make_folder(sides.copy, folder)
    with sides.copy.open(folder) as above, renamed_when_whole(above, last) as temporary:
        yield above, temporary


def _link(sides: SourceAndTarget, first: bytes, name: bytes) -> None:
    folder, last = os.path.split(first)
    with sides.copy.open(folder) as origin, _replacing(sides, name) as (above, temporary):
        os.link(last, temporary, src_dir_fd=origin, dst_dir_fd=above, follow_symlinks=False)


def _write(
    sides: SourceAndTarget,
    name: bytes,
    original: int,
    source: os.stat_result,
    advance: Advance,
    stack: contextlib.ExitStack,
) -> int:
    """Returns the copy, open for as long as `stack` is, and as yet private."""
    with _replacing(sides, name) as (above, temporary):
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        copy = stack.enter_context(Descriptor(os.open(temporary, flags, PRIVATE, dir_fd=above)))
        for offset, piece in _data(original, source.st_size):
            if not is_zeros(piece):
                write_at(copy, memoryview(piece), offset)
            advance(len(piece), 0)
        os.ftruncate(copy, source.st_size)
        # After a power cut, data that was still in memory would pass for holes.
        os.fsync(copy)
    return copy


def _data(file: int, size: int) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(file, offset, os.SEEK_DATA)
            end = min(os.lseek(file, offset, os.SEEK_HOLE), size, offset + CHUNK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        if end > offset:
            yield offset, os.pread(file, end - offset, offset)
        offset = max(offset, end)
    if os.fstat(file).st_size < size:
        raise cut_short()
