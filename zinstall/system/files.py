"""Files that are written whole or not at all, and read only if they come to an end."""

import contextlib
import ctypes
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from zinstall.model.text import size_text


def open_plain(path: Path) -> BinaryIO:
    """A pipe or a device in a file's place could keep its reader for ever."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "it is not a plain file", str(path))
    return path.open("rb")


def read_plain(path: Path, limit: int) -> bytes:
    with open_plain(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise OSError(errno.EFBIG, f"it is over the limit of {size_text(limit)}", str(path))
    return data


@contextlib.contextmanager
def _created(path: Path, data: bytes, mode: int) -> Iterator[int]:
    """A new file with `data`, flushed. It is removed again if anything fails."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(fd, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(fd)
            yield fd
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def write_new(path: Path, data: bytes, mode: int) -> None:
    """Raises `FileExistsError` rather than replace anything."""
    with _created(path, data, mode):
        pass


def _take_attributes(fd: int, original: Path) -> None:
    wanted, present = original.stat(), os.fstat(fd)
    if (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        os.fchown(fd, wanted.st_uid, wanted.st_gid)
    try:
        for name in set(os.listxattr(fd)) & {"system.posix_acl_access"}:
            os.removexattr(fd, name)  # the folder's default, which the original may not have
        for name in os.listxattr(original):
            os.setxattr(fd, name, os.getxattr(original, name))
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
    os.fchmod(fd, stat.S_IMODE(wanted.st_mode))


def write_atomically(
    path: Path, data: bytes, mode: int = 0o600, keep_attributes: bool = False
) -> None:
    """With `keep_attributes`, a file that exists keeps its owner, mode, ACL and attributes."""
    temporary = path.with_name(f".{path.name}.new")
    keeps = keep_attributes and path.is_file()
    try:
        temporary.unlink(missing_ok=True)
        with _created(temporary, data, 0o600 if keeps else mode) as fd:
            if keeps:
                _take_attributes(fd, path)
            temporary.replace(path)
            # FAT keeps a file's start and size under its name, and writes those only now.
            os.fsync(fd)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def flush_filesystem(folder: bytes | Path) -> None:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(fd) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fsdecode(folder))
    finally:
        os.close(fd)
