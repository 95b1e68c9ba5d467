"""The folders that several rsyncs write in. None of those could know that it is the last."""

import contextlib
import os
from collections.abc import Iterable
from stat import S_IMODE, S_IRWXU, S_ISDIR

from zinstall.transfer.entry import read_attributes
from zinstall.transfer.listing import VANISHED, Sides

_NEEDS_ROOT = ("trusted.", "security.")


def open_folders(sides: Sides, folders: Iterable[bytes]) -> None:
    """Where this fails, so does rsync, which says why."""
    for relative in folders:
        with contextlib.suppress(OSError):
            _open(sides.target + relative)


def _open(path: bytes) -> None:
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        _open(os.path.dirname(path))
        os.mkdir(path, S_IRWXU)  # private until it is known who else may enter
    else:
        if S_ISDIR(mode) and mode & S_IRWXU != S_IRWXU:
            os.chmod(path, mode | S_IRWXU)


def close_folders(sides: Sides, folders: Iterable[bytes]) -> dict[bytes, OSError]:
    errors = {}
    for relative in folders:
        try:
            source = os.lstat(sides.source + relative)
            attributes = read_attributes(sides.source + relative)
        except VANISHED:
            continue
        except OSError as error:
            errors[relative] = error
            continue
        try:
            if S_ISDIR(source.st_mode):
                _imitate(sides.target + relative, source, attributes)
        except OSError as error:
            errors[relative] = error
    return errors


def _imitate(path: bytes, source: os.stat_result, attributes: dict[str, bytes]) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        target, present = os.fstat(fd), read_attributes(path)
        # Like rsync, do without root what can be done without it.
        is_root = os.geteuid() == 0
        if (source.st_uid, source.st_gid) != (target.st_uid, target.st_gid):
            with contextlib.suppress(*(() if is_root else (PermissionError,))):
                os.chown(fd, source.st_uid if is_root else -1, source.st_gid)
        for name in present.keys() | attributes.keys():
            if not is_root and name.startswith(_NEEDS_ROOT):
                continue
            if name not in attributes:
                os.removexattr(fd, name)
            elif present.get(name) != attributes[name]:
                os.setxattr(fd, name, attributes[name])
        os.chmod(fd, S_IMODE(source.st_mode))
        os.utime(fd, ns=(target.st_atime_ns, source.st_mtime_ns))
    finally:
        os.close(fd)
