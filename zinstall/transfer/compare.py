"""How one path's copy differs from its original, by none of rsync's code or judgement."""

import os
from collections.abc import Iterator
from stat import S_IFBLK, S_IFCHR, S_IFLNK, S_IFREG

from zinstall.system.flags import flags_text
from zinstall.system.threads import Stop
from zinstall.transfer.content import holes_filled, same_content
from zinstall.transfer.entry import Entry, read_attributes
from zinstall.transfer.walk import Pair

_ATTRIBUTE_NAMES = {
    "system.posix_acl_access": "ACL",
    "system.posix_acl_default": "default ACL",
    "security.capability": "capabilities",
}


def differences(pair: Pair, content: bool, stop: Stop) -> list[str]:
    source, target = pair.source, pair.target
    if pair.error:
        return [f"cannot be read: {pair.error}"]
    if source is None or target is None:
        return ["missing from the target" if source else "only in the target"]
    if source.kind != target.kind:
        return [f"a {source.kind_name} in the source, a {target.kind_name} in the target"]
    found = list(_metadata(source, target))
    try:
        found += _attributes(pair)
        if source.kind == S_IFLNK and os.readlink(pair.source_path) != os.readlink(
            pair.target_path
        ):
            found.append("the symlink points elsewhere")
        if source.kind == S_IFREG and source.size == target.size:
            if holes_filled(pair.source_path, source, target):
                found.append("its holes are filled in")
            if content and not same_content(pair.source_path, pair.target_path, source.size, stop):
                found.append("content differs")
    except OSError as error:
        found.append(f"cannot be read: {error.strerror}")
    return found


def _metadata(source: Entry, target: Entry) -> Iterator[str]:
    if source.kind == S_IFREG and source.size != target.size:
        yield f"size {source.size} became {target.size}"
    if source.mode != target.mode and source.kind != S_IFLNK:
        yield f"mode {source.mode:04o} became {target.mode:04o}"
    if (source.uid, source.gid) != (target.uid, target.gid):
        yield f"owner {source.uid}:{source.gid} became {target.uid}:{target.gid}"
    if source.mtime != target.mtime:
        yield f"mtime is off by {(target.mtime - source.mtime) / 1e9:+.9f} s"
    if source.kind in (S_IFCHR, S_IFBLK) and source.device_number != target.device_number:
        yield "device number differs"
    if source.flags != target.flags:
        yield f"flags {flags_text(source.flags)} became {flags_text(target.flags)}"


def _attributes(pair: Pair) -> Iterator[str]:
    source, target = read_attributes(pair.source_path), read_attributes(pair.target_path)
    if source != target:
        for name in sorted(source.keys() | target.keys()):
            if source.get(name) != target.get(name):
                yield f"different {_ATTRIBUTE_NAMES.get(name, f'extended attribute {name}')}"
