"""Writes the files that the target lacks, for which rsync would need three processes and a pipe."""

import contextlib
import errno
import functools
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from stat import S_IMODE, S_IRUSR, S_ISGID, S_ISREG, S_ISUID, S_ISVTX, S_IWUSR
from typing import TypeVar

from zinstall.system.confined import Descriptor
from zinstall.transfer.complaints import CHANGED, Outcome
from zinstall.transfer.content import CHUNK, is_mostly_holes
from zinstall.transfer.entry import attribute_names, read_attributes
from zinstall.transfer.folders import give_owner, imitate, make_folder
from zinstall.transfer.listing import VANISHED, SourceAndTarget, child
from zinstall.transfer.stalls import Pulse

PRIVATE = S_IRUSR | S_IWUSR
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NOCTTY
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_LISTABLE = os.O_RDONLY | os.O_DIRECTORY

Opened = TypeVar("Opened", bound=int)
Advance = Callable[[int, int], None]
"""Gets the bytes and the files that have just been written. It may raise `Stopped`."""


class Filler:
    """Everything goes by descriptors of folders, so no symlink or mount can lead it astray."""

    def __init__(self, sides: SourceAndTarget, pulse: Pulse, advance: Advance) -> None:
        self._sides, self._pulse, self._advance = sides, pulse, advance
        self._buffer = memoryview(bytearray(CHUNK))
        self.outcome = Outcome()

    def fill(self, folder: bytes, names: list[bytes]) -> None:
        self._pulse.at(folder)
        paths = (child(folder, name) for name in names)
        with contextlib.ExitStack() as stack:
            try:
                source = stack.enter_context(self._sides.original.open(folder))
            except VANISHED:
                self.outcome.vanished += paths if names else [folder]
                return
            except OSError as error:
                self._fail(list(paths) or [folder], error)
                return
            try:
                place = _Folders(source, stack.enter_context(self._made(folder)))
            except OSError as error:
                self._fail(list(paths) or [folder], error)
                return
            for name, path in zip(names, paths, strict=True):
                self._pulse.at(path)
                try:
                    self._copy(place, name, path)
                except OSError as error:
                    self._fail([path], error)
                if self.outcome.target_full:
                    return

    def _made(self, folder: bytes) -> Descriptor:
        try:
            return self._sides.copy.open(folder, _LISTABLE)
        except FileNotFoundError:
            make_folder(self._sides.copy, folder)
            return self._sides.copy.open(folder, _LISTABLE)

    def _fail(self, paths: list[bytes], error: OSError, of_attributes: bool = False) -> None:
        for path in paths:
            self.outcome.fail(self._sides.volume, path, error.strerror or "", of_attributes)

    def _copy(self, place: "_Folders", name: bytes, path: bytes) -> None:
        try:
            original = _open_source(place.source, name)
        except FileNotFoundError:
            self.outcome.vanished.append(path)
            return
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            _copy_symlink(place, name)
            return
        try:
            source = os.fstat(original)
            if not S_ISREG(source.st_mode) or is_mostly_holes(source):
                raise OSError(errno.ENODATA, CHANGED)
            if source.st_size <= CHUNK:
                uncounted = self._create(place, name, path, original, source)
            else:
                with renamed_when_whole(place.target, name) as temporary:
                    uncounted = self._create(place, temporary, path, original, source)
        finally:
            os.close(original)
        self._advance(uncounted, 1)

    def _create(
        self, place: "_Folders", name: bytes, path: bytes, original: int, source: os.stat_result
    ) -> int:
        """Returns the length of the last write, which is yet to be counted."""
        attributes = read_attributes(original)
        is_plain = not (attributes or place.inherits)
        is_right = is_plain and place.is_born_right(source)
        mode = S_IMODE(source.st_mode) if is_right else PRIVATE
        copy = os.open(name, _CREATE, mode, dir_fd=place.target)
        try:
            try:
                uncounted = self._write(original, copy, source.st_size)
                try:
                    if not is_plain:
                        imitate(copy, source, attributes)
                    else:
                        if not is_right:
                            place.give_owner_and_mode(copy, source)
                        # Last, since a copy with its source's time passes for whole.
                        os.utime(copy, ns=(source.st_atime_ns, source.st_mtime_ns))
                except OSError as error:
                    self._fail([path], error, of_attributes=True)
            finally:
                os.close(copy)  # a server can report a failed write as late as this
        except BaseException:
            os.unlink(name, dir_fd=place.target)
            raise
        return uncounted

    def _write(self, original: int, copy: int, size: int) -> int:
        left, length = size, 0
        while left:
            if not (length := os.readv(original, [self._buffer[:left]])):
                raise cut_short()
            write_at(copy, self._buffer[:length], size - left)
            if left := left - length:
                self._advance(length, 0)
        return length


class _Folders:
    """A folder on both sides, and what a file that is made in the target's starts with."""

    def __init__(self, source: int, target: int) -> None:
        self.source, self.target = source, target
        self.inherits = bool(attribute_names(target))
        self._owner: tuple[int, int] | None = None

    def is_born_right(self, source: os.stat_result) -> bool:
        """Whether it can have its mode from the start. On ZFS, each change is a transaction."""
        has_owner = (source.st_uid, source.st_gid) == self._owner
        return has_owner and not source.st_mode & _not_at_birth()

    def give_owner_and_mode(self, copy: int, source: os.stat_result) -> None:
        if self._owner is None:
            born = os.fstat(copy)
            self._owner = born.st_uid, born.st_gid
        if (source.st_uid, source.st_gid) != self._owner:
            give_owner(partial(os.chown, copy), source)
        os.chmod(copy, S_IMODE(source.st_mode))


@functools.cache
def _not_at_birth() -> int:
    """The bits that the umask takes away, and those that a write does."""
    status = Path("/proc/self/status").read_bytes()
    return int(status.partition(b"Umask:")[2].split()[0], 8) | S_ISUID | S_ISGID | S_ISVTX


def write_at(file: int, data: memoryview, offset: int) -> None:
    while (written := os.pwrite(file, data, offset)) < len(data):
        data, offset = data[written:], offset + written


def cut_short() -> OSError:
    """In rsync's words, which the pass excuses only if the file has changed."""
    return OSError(errno.ENODATA, os.strerror(errno.ENODATA))


@contextlib.contextmanager
def renamed_when_whole(folder: int, name: bytes) -> Iterator[bytes]:
    """A free name in that folder, which becomes `name` if all goes well."""
    temporary = b".zinstall." + os.urandom(6).hex().encode()
    try:
        yield temporary
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        # Renaming leaves both names if they are links to one file.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)


def for_reading(open_with: Callable[[int], Opened]) -> Opened:
    try:
        # It may have become a pipe since the scan.
        return open_with(_READ | os.O_NONBLOCK)
    except BlockingIOError:
        # A file server holds a lease on it, and gives that up for one who waits.
        return open_with(_READ)


def _open_source(folder: int, name: bytes) -> int:
    return for_reading(partial(os.open, name, dir_fd=folder))


def _copy_symlink(place: _Folders, name: bytes) -> None:
    source = os.lstat(name, dir_fd=place.source)
    os.symlink(os.readlink(name, dir_fd=place.source), name, dir_fd=place.target)
    give_owner(partial(os.chown, name, dir_fd=place.target, follow_symlinks=False), source)
    times = source.st_atime_ns, source.st_mtime_ns
    os.utime(name, ns=times, dir_fd=place.target, follow_symlinks=False)
