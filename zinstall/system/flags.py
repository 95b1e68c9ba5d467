"""The immutable and append-only file flags (chattr +i and +a), which rsync does not carry."""

import array
import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

IMMUTABLE = 0x10
APPEND_ONLY = 0x20
PROTECTING = IMMUTABLE | APPEND_ONLY
_GET, _SET = 0x80086601, 0x40086602
_UNSUPPORTED = (errno.ENOTTY, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS)


@contextlib.contextmanager
def _opened(path: bytes | Path) -> Iterator[int]:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        yield fd
    finally:
        os.close(fd)


def _all_flags(fd: int) -> int:
    buffer = array.array("i", [0, 0])
    try:
        fcntl.ioctl(fd, _GET, buffer)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    return buffer[0]


def get_flags(path: bytes | Path) -> int:
    """Only for regular files and directories: opening a device node can act on the device."""
    with _opened(path) as fd:
        return _all_flags(fd) & PROTECTING


def set_flags(path: bytes | Path, flags: int) -> None:
    with _opened(path) as fd:
        put_flags(fd, flags)


def put_flags(fd: int, flags: int) -> None:
    fcntl.ioctl(fd, _SET, array.array("i", [_all_flags(fd) & ~PROTECTING | flags, 0]))


@contextlib.contextmanager
def lifted(*paths: Path) -> Iterator[None]:
    """Take the flags off those paths that have any, and put them back afterwards."""
    candidates = [p for p in paths if not p.is_symlink() and (p.is_file() or p.is_dir())]
    protected = {path: flags for path in candidates if (flags := get_flags(path))}
    for path in protected:
        set_flags(path, 0)
    try:
        yield
    finally:
        for path, flags in protected.items():
            if path.exists():
                set_flags(path, flags)


def flags_text(flags: int) -> str:
    names = [
        name
        for bit, name in ((IMMUTABLE, "immutable"), (APPEND_ONLY, "append-only"))
        if flags & bit
    ]
    return ", ".join(names) or "none"
