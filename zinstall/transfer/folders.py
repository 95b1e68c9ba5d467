"""The folders that a pass writes in. They are private until the last of its workers is done."""

import contextlib
import os
from collections.abc import Callable, Iterable
from functools import partial
from stat import S_IMODE, S_IRWXU, S_ISDIR

from zinstall.system.confined import Root, by_descriptor
from zinstall.transfer.entry import ACCESS_ACL, read_attributes
from zinstall.transfer.listing import VANISHED, SourceAndTarget

_NEEDS_ROOT = ("trusted.", "security.")


def open_folders(sides: SourceAndTarget, folders: Iterable[bytes]) -> None:
    """Where this fails, so does what is sent there, which says why."""
    for relative in folders:
        with contextlib.suppress(OSError):
            try:
                _open(sides, relative)
            except FileNotFoundError:
                make_folder(sides.copy, relative)


def make_folder(root: Root, relative: bytes) -> None:
    """With those above it. Each is private until it is known who else may enter."""
    missing = [relative] if relative else []
    while missing:
        folder, name = os.path.split(missing[-1])
        try:
            above = root.open(folder)
        except FileNotFoundError:
            if not folder:
                raise
            missing.append(folder)
            continue
        # Another worker may be quicker. Whatever else is in the way fails when it is opened.
        with above, contextlib.suppress(FileExistsError):
            os.mkdir(name, S_IRWXU, dir_fd=above)
        missing.pop()


def _open(sides: SourceAndTarget, relative: bytes) -> None:
    with sides.copy.open(relative) as fd:
        target = os.fstat(fd)
        if S_IMODE(target.st_mode) != S_IRWXU and _admits_others(sides, relative, target):
            os.chmod(by_descriptor(fd), S_IRWXU)
        elif target.st_mode & S_IRWXU != S_IRWXU:
            os.chmod(by_descriptor(fd), target.st_mode | S_IRWXU)
        with contextlib.suppress(OSError):
            if target.st_uid not in (os.geteuid(), sides.original.stat(relative).st_uid):
                os.chown(by_descriptor(fd), os.geteuid(), -1)


def _admits_others(sides: SourceAndTarget, relative: bytes, target: os.stat_result) -> bool:
    """Whether it may be open to somebody whom the source keeps out."""
    try:
        source = sides.original.stat(relative)
        acls = [
            read_attributes(side + relative).get(ACCESS_ACL)
            for side in (sides.source, sides.target)
        ]
    except OSError:
        return False
    return (source.st_mode | S_IRWXU, source.st_gid, acls[0]) != (
        target.st_mode | S_IRWXU,
        target.st_gid,
        acls[1],
    )


def close_folders(sides: SourceAndTarget, folders: Iterable[bytes]) -> dict[bytes, OSError]:
    errors = {}
    for relative in folders:
        try:
            source = sides.original.stat(relative)
            attributes = read_attributes(sides.source + relative)
        except VANISHED:
            continue
        except OSError as error:
            errors[relative] = error
            continue
        try:
            if S_ISDIR(source.st_mode):
                with sides.copy.open(relative, os.O_RDONLY | os.O_DIRECTORY) as fd:
                    imitate(fd, source, attributes)
        except OSError as error:
            errors[relative] = error
    return errors


def imitate(fd: int, source: os.stat_result, attributes: dict[str, bytes]) -> None:
    """Gives an open file or folder the owner, attributes, mode and mtime of its source."""
    target = os.fstat(fd)
    is_root = os.geteuid() == 0
    if (source.st_uid, source.st_gid) != (target.st_uid, target.st_gid):
        os.chmod(fd, target.st_mode & S_IRWXU)  # the old mode was not meant for the new group
        give_owner(partial(os.chown, fd), source)
    present = read_attributes(fd)  # only now, since chown drops capabilities
    # The ACL comes last, since it can take away the owner's right to set the others.
    for name in sorted(present.keys() | attributes.keys(), key=ACCESS_ACL.__eq__):
        if not is_root and name.startswith(_NEEDS_ROOT):
            continue
        if name not in attributes:
            os.removexattr(fd, name)
        elif present.get(name) != attributes[name]:
            os.setxattr(fd, name, attributes[name])
    os.chmod(fd, S_IMODE(source.st_mode))
    os.utime(fd, ns=(target.st_atime_ns, source.st_mtime_ns))


def give_owner(chown: Callable[[int, int], None], source: os.stat_result) -> None:
    """Like rsync, does without root what can be done without it."""
    if os.geteuid() == 0:
        chown(source.st_uid, source.st_gid)
    else:
        with contextlib.suppress(PermissionError):
            chown(-1, source.st_gid)
