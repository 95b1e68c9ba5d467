"""Whether a folder is a fit place for the names of another's files."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from zinstall.system.host import Host
from zinstall.system.mount_tree import MountLine, MountTree, image_of, layers_under
from zinstall.system.runner import CommandFailed

WITH_FSCRYPT = ("ext4", "f2fs")
_GET_POLICY = 0xC0096616
_POLICY_ROOM = struct.pack("=Q24x", 24)


async def is_more_open(host: Host, place: Path, folders: Iterable[str]) -> bool:
    """Whether any of `folders` may need a key that `place` does not."""
    tree = MountTree(host)
    own = await _locks(host, tree, os.path.realpath(place))
    for folder in folders:
        mount = tree.holding(folder)
        if (mount and _may_lock_folders(mount, folder)) or await _locks(host, tree, folder) - own:
            return True
    return False


async def _locks(host: Host, tree: MountTree, path: str) -> set[str]:
    if (mount := tree.holding(path)) is None:
        return set()
    # What a FUSE program does with its files cannot be seen from outside.
    if mount.filesystem.partition(".")[0] in ("ecryptfs", "fuse"):
        return {mount.number}
    if mount.filesystem == "zfs":
        from zinstall.system import zfs  # which takes longer to load than a small copy takes

        try:
            return {await zfs.dataset_property(host, mount.source, "encryptionroot")} - {"-"}
        except CommandFailed:  # as in a container
            return {mount.number}
    layers = list(layers_under(host, mount))
    locks = set(_encrypted(layers))
    for image in filter(None, map(image_of, layers)):
        locks |= await _locks(host, tree, image)
    return locks


def _encrypted(layers: list[Path]) -> Iterator[str]:
    uuids = (file.read_text() for layer in layers for file in layer.glob("dm/uuid"))
    return (uuid for uuid in uuids if uuid.startswith("CRYPT-"))


def _may_lock_folders(mount: MountLine, folder: str) -> bool:
    """With fscrypt switched on, any folder can have a key of its own."""
    unable = (errno.EOPNOTSUPP, errno.ENOTTY)
    return mount.filesystem in WITH_FSCRYPT and ask_for_policy(folder) not in unable


def ask_for_policy(folder: str) -> int | None:
    """0 if fscrypt has one for it, ENODATA if it could have, and otherwise why not."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.ioctl(fd, _GET_POLICY, _POLICY_ROOM)
        finally:
            os.close(fd)
    except OSError as error:
        return error.errno
    return 0
