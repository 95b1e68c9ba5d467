"""The kernel's quotas and project numbers. The quota tools need not be installed."""

import contextlib
import ctypes
import errno
import fcntl
import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

from zinstall.model.quotas import QUOTA_KINDS, Limit, QuotaKind

_GET_STATE, _GET_NEXT = 0x5805, 0x800009  # Q_XGETQSTAT, which ext4 answers too; Q_GETNEXTQUOTA
_NEXT_LIMIT = struct.Struct("8Q2I")
_LAST_ID = 2**32 - 2
_GET_FLAGS, _SET_FLAGS, _INHERITS_PROJECT = 0x80086601, 0x40086602, 0x20000000
_GET_PROJECT, _SET_PROJECT, _PROJECT_AT = 0x801C581F, 0x401C5820, 12


def _ask(request: int, kind: QuotaKind, device: Path, owner: int = 0) -> bytes:
    answer, libc = ctypes.create_string_buffer(256), ctypes.CDLL(None, use_errno=True)
    operation = ctypes.c_uint(request << 8 | QUOTA_KINDS.index(kind))
    if libc.quotactl(operation, os.fsencode(device), ctypes.c_uint(owner), answer):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(device))
    return answer.raw


def is_enforced(device: Path, kind: QuotaKind) -> bool:
    try:
        (flags,) = struct.unpack_from("H", _ask(_GET_STATE, kind, device), 2)
    except OSError:  # as when the filesystem has no quotas
        return False
    return bool(flags & 2 << 2 * QUOTA_KINDS.index(kind))


def limits(device: Path, kind: QuotaKind) -> Iterator[Limit]:
    """A soft limit stands in for a missing hard one, since it becomes that in time."""
    owner = -1
    while owner < _LAST_ID:
        try:
            answer = _NEXT_LIMIT.unpack_from(_ask(_GET_NEXT, kind, device, owner + 1))
        except FileNotFoundError:
            return
        hard_kib, soft_kib, _, hard_files, soft_files, *_, owner = answer
        size, files = (hard_kib or soft_kib) * 1024, hard_files or soft_files
        if size or files:
            yield Limit(kind=kind, owner=owner, size=size, files=files)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        yield fd
    finally:
        os.close(fd)


def _number(fd: int, request: int, offset: int = 0) -> int:
    return int(struct.unpack_from("I", fcntl.ioctl(fd, request, bytes(28)), offset)[0])


def project_of(path: str) -> tuple[int, bool] | None:
    """Its number, and whether new files in it inherit that. None for what can have none."""
    try:
        if stat.S_IFMT(os.lstat(path).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            return None
        with _opened(path) as fd:
            inherits = _number(fd, _GET_FLAGS) & _INHERITS_PROJECT
            return _number(fd, _GET_PROJECT, _PROJECT_AT), bool(inherits)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return None


def set_project(path: str, number: int, inherits: bool) -> None:
    """As chattr does. `zfs project -r` would follow symlinks out of the tree."""
    with _opened(path) as fd:
        attributes = bytearray(fcntl.ioctl(fd, _GET_PROJECT, bytes(28)))
        struct.pack_into("I", attributes, _PROJECT_AT, number)
        fcntl.ioctl(fd, _SET_PROJECT, attributes)
        flags = _number(fd, _GET_FLAGS)
        if (wanted := flags & ~_INHERITS_PROJECT | _INHERITS_PROJECT * inherits) != flags:
            fcntl.ioctl(fd, _SET_FLAGS, struct.pack("Q", wanted))
