"""Reaching what lies below a folder by way of no symlink and no other mount.

A path says nothing of either, and both can come at any moment. So the kernel is asked at each open.
"""

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Iterable

from zinstall.model.errors import Refused

OTHER_MOUNT = "another filesystem is mounted there"
FOLDER = os.O_PATH | os.O_DIRECTORY
ITSELF = os.O_PATH | os.O_NOFOLLOW
"""Opens anything, a symlink included, without acting on it."""

_libc = ctypes.CDLL(None, use_errno=True)
_OPENAT2, _AT_CWD, _NO_SYMLINKS = 437, -100, 0x04
_OWN_FILE_FROM_CACHE, _MOUNT_ID = 0x5000, 0x1000
_how = struct.Struct("=QQQ")
_HOW_SIZE = ctypes.c_size_t(_how.size)
_StatxBuffer = ctypes.c_char * 256
_mount_field = struct.Struct("=144xQ").unpack_from


def _open(path: bytes, flags: int) -> int:
    how = _how.pack(flags | os.O_CLOEXEC, 0, _NO_SYMLINKS)
    fd: int = _libc.syscall(_OPENAT2, _AT_CWD, path, how, _HOW_SIZE)
    if fd < 0:
        # To its callers, a path with a symlink in it has ceased to exist.
        code = errno.ENOTDIR if ctypes.get_errno() == errno.ELOOP else ctypes.get_errno()
        raise OSError(code, os.strerror(code), os.fsdecode(path))
    return fd


def _mount_of(fd: int) -> int:
    buffer = _StatxBuffer()
    if _libc.statx(fd, b"", _OWN_FILE_FROM_CACHE, _MOUNT_ID, buffer):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(_mount_field(buffer)[0])


def mount_id(path: bytes) -> int:
    """The number by which /proc/self/mountinfo lists the mount that holds this path."""
    fd = _open(path, ITSELF)
    try:
        return _mount_of(fd)
    finally:
        os.close(fd)


def require_mount_ids() -> None:
    """Linux 5.6 and 5.7 give every mount the number 0, and those before have no openat2."""
    with contextlib.suppress(OSError):
        if mount_id(b"/") != mount_id(b"/proc"):
            return
    raise Refused(
        "Mounts cannot be told apart here, so a copy would not be safe. "
        f"That takes /proc and Linux 5.8 or newer, and this is {os.uname().release}."
    )


def by_descriptor(fd: int) -> bytes:
    """For the calls that take no O_PATH descriptor."""
    return b"/proc/self/fd/%d" % fd


class Descriptor(int):
    """Closed at the end of its `with` block. A generator would cost as much as the opening."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


class Root:
    def __init__(self, path: bytes, other_mounts: Iterable[bytes] = ()) -> None:
        """`other_mounts` are relative paths of mounts that count as part of it."""
        self.path = path.rstrip(b"/") + b"/"
        self.mount = mount_id(self.path)
        self.mounts = {self.mount, *(mount_id(self.path + other) for other in other_mounts)}

    def open(self, relative: bytes, flags: int = FOLDER) -> Descriptor:
        fd = Descriptor(_open(self.path + relative, flags))
        try:
            if _mount_of(fd) not in self.mounts:
                raise OSError(errno.EXDEV, OTHER_MOUNT, os.fsdecode(self.path + relative))
        except OSError:
            os.close(fd)
            raise
        return fd

    def stat(self, relative: bytes, flags: int = ITSELF) -> os.stat_result:
        with self.open(relative, flags) as fd:
            return os.fstat(fd)

    def has_folder(self, relative: bytes) -> bool:
        try:
            with self.open(relative):
                return True
        except OSError:
            return False

    def chmod(self, relative: bytes, mode: int) -> None:
        with self.open(relative, os.O_PATH) as fd:
            os.chmod(by_descriptor(fd), mode)


def remove_tree(folder: os.PathLike[str] | str) -> None:
    """Like `shutil.rmtree`, but it fails at a mount instead of emptying it. It may be missing."""
    above, name = os.path.split(os.fsencode(os.path.abspath(folder)))
    if not os.path.lexists(folder):
        return
    root, pending, folders = Root(os.path.realpath(above)), [name], []
    while pending:
        folders.append(pending.pop())
        with root.open(folders[-1], os.O_RDONLY | os.O_DIRECTORY) as fd:
            for entry in list(os.scandir(fd)):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(folders[-1] + b"/" + os.fsencode(entry.name))
                else:
                    os.unlink(entry.name, dir_fd=fd)
    for relative in reversed(folders):
        with root.open(os.path.dirname(relative)) as fd:
            os.rmdir(os.path.basename(relative), dir_fd=fd)
