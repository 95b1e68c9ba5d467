"""One file's metadata, read with a single statx call."""

import ctypes
import errno
import os
import stat
import struct
import threading
from typing import NamedTuple

from zinstall.system.flags import IMMUTABLE, PROTECTING, get_flags

_statx = ctypes.CDLL(None, use_errno=True).statx
_AT_CWD, _NO_FOLLOW_NO_AUTOMOUNT, _STATS_AND_MOUNT = -100, 0x900, 0x17FF
_unpack = struct.Struct("=8xQIIIHxxQQQQ32xqI4xqI4xQQQ").unpack_from
_unpack_flags = struct.Struct("=8xQ40xQ").unpack_from
ACCESS_ACL = "system.posix_acl_access"
NAMESPACES = ("user.", "trusted.", "security.")
_PORTABLE = (*NAMESPACES, ACCESS_ACL, "system.posix_acl_default")
_KINDS = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
    stat.S_IFCHR: "character device",
    stat.S_IFBLK: "block device",
    stat.S_IFIFO: "pipe",
    stat.S_IFSOCK: "socket",
}


class Entry(NamedTuple):
    kind: int
    mode: int
    uid: int
    gid: int
    size: int
    allocated: int
    mtime: int
    ctime: int
    inode: int
    device: int
    links: int
    device_number: int
    flags: int
    mount: int

    @property
    def kind_name(self) -> str:
        return _KINDS.get(self.kind, "unknown object")

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode

    @property
    def is_hard_linked(self) -> bool:
        return self.links > 1 and self.kind != stat.S_IFDIR


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.buffer = ctypes.create_string_buffer(256)


_scratch = _Scratch()


def read_entry(path: bytes) -> Entry:
    """Unlike lstat, statx also gives the chattr flags, which saves opening every file."""
    buffer = _scratch.buffer
    if _statx(_AT_CWD, path, _NO_FOLLOW_NO_AUTOMOUNT, _STATS_AND_MOUNT, buffer):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), os.fsdecode(path))
    fields = _unpack(buffer)
    flags, links, uid, gid, mode, inode, size, blocks, known = fields[:9]
    c_s, c_ns, m_s, m_ns, rdev, device, mount = fields[9:]
    kind = mode & 0o170000
    if not known & IMMUTABLE and kind in (stat.S_IFREG, stat.S_IFDIR):
        try:
            flags = get_flags(path)
        except OSError:
            flags = 0
    mtime, ctime = m_s * 10**9 + m_ns, c_s * 10**9 + c_ns
    return Entry(
        kind,
        mode & 0o7777,
        uid,
        gid,
        size,
        blocks * 512,
        mtime,
        ctime,
        inode,
        device,
        links,
        rdev,
        flags & PROTECTING,
        mount,
    )


def read_flags(path: bytes) -> int:
    """As `read_entry(path).flags`, at half the cost."""
    buffer = _scratch.buffer
    if not _statx(_AT_CWD, path, _NO_FOLLOW_NO_AUTOMOUNT, 0, buffer):
        flags, known = _unpack_flags(buffer)
        if known & IMMUTABLE:
            return int(flags & PROTECTING)
    return read_entry(path).flags


def attribute_names(path: bytes | int) -> list[str]:
    try:
        return os.listxattr(path, follow_symlinks=isinstance(path, int))
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return []


def is_portable(attribute: str) -> bool:
    """Other attributes, such as btrfs.* and NFSv4 ACLs, mean something to one filesystem only."""
    return attribute.startswith(_PORTABLE)


def read_attributes(path: bytes | int) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    if not (names := attribute_names(path)):
        return found
    for name in filter(is_portable, names):
        try:
            found[name] = os.getxattr(path, name, follow_symlinks=isinstance(path, int))
        except OSError as error:
            if error.errno != errno.ENODATA:  # it has just been removed
                raise
    return found
