"""Compares a target with its source, using none of rsync's code or judgement."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IFBLK, S_IFCHR, S_IFDIR, S_IFLNK, S_IFREG

from zinstall.model.transfer import Difference, Volume
from zinstall.system.flags import flags_text
from zinstall.system.threads import Stop
from zinstall.transfer.content import holes_filled, same_content
from zinstall.transfer.entry import Entry, read_attributes, read_entry
from zinstall.transfer.inventory import Inventory, inventory_path
from zinstall.transfer.meter import Meter, Report
from zinstall.transfer.walk import Pair, walk

MOST_LISTED = 10_000
_ATTRIBUTE_NAMES = {
    "system.posix_acl_access": "ACL",
    "system.posix_acl_default": "default ACL",
    "security.capability": "capabilities",
}


@dataclass
class Verdict:
    entries: int = 0
    differences: list[Difference] = field(default_factory=list)
    difference_count: int = 0
    left_behind: list[str] = field(default_factory=list)
    """Paths that changed on the source after the pass that is being judged."""
    left_behind_count: int = 0


def verify(
    volumes: list[Volume], content: bool, inventories: Path | None, report: Report, stop: Stop
) -> Verdict:
    """With `inventories`, judge against the source as the last pass saw it."""
    verdict = Verdict()
    meter = Meter("Comparing contents" if content else "Comparing", report)
    for volume in volumes:
        with contextlib.ExitStack() as stack:
            inventory = inventories and stack.enter_context(
                Inventory(inventory_path(inventories, volume))
            )
            history = _History(inventory) if inventory else None
            links = _Links()
            for pair in walk(volume, stop):
                meter.count()
                verdict.entries += 1
                changed = history is not None and history.has_changed(pair)
                found = [] if changed else _differences(pair, links, content, stop)
                if found and history and history.changed_meanwhile(pair):
                    changed, found = True, []
                both_folders = (
                    pair.source and pair.target and pair.source.kind == pair.target.kind == S_IFDIR
                )
                if found:
                    verdict.difference_count += 1
                    if verdict.difference_count <= MOST_LISTED:
                        path = volume.shown(os.fsdecode(pair.relative))
                        verdict.differences.append(Difference(path=path, what="; ".join(found)))
                elif changed and not both_folders:
                    verdict.left_behind_count += 1
                    if verdict.left_behind_count <= MOST_LISTED:
                        verdict.left_behind.append(volume.shown(os.fsdecode(pair.relative)))
    return verdict


class _History:
    """Tells later changes to the source from faults in the copy."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._changed_folders: set[bytes] = set()

    def has_changed(self, pair: Pair) -> bool:
        if pair.error:
            return False
        seen = self._inventory.lookup(pair.relative)
        if pair.source:
            changed = seen is None or not seen.matches(pair.source)
        else:
            changed = seen is not None or os.path.dirname(pair.relative) in self._changed_folders
        if changed and pair.target and pair.target.kind == S_IFDIR:
            self._changed_folders.add(pair.relative)
        return changed

    def changed_meanwhile(self, pair: Pair) -> bool:
        try:
            return (
                pair.source is not None and read_entry(pair.source_path).ctime != pair.source.ctime
            )
        except OSError as error:
            return isinstance(error, FileNotFoundError)


class _Links:
    """Paths that share an inode on one side must share one on the other."""

    def __init__(self) -> None:
        self._to_target: dict[tuple[int, int], tuple[int, int]] = {}
        self._to_source: dict[tuple[int, int], tuple[int, int]] = {}

    def check(self, source: Entry, target: Entry) -> Iterator[str]:
        if (
            source.is_hard_linked
            and self._to_target.setdefault(source.identity, target.identity) != target.identity
        ):
            yield "a hard link in the source is a separate file in the target"
        if (
            target.is_hard_linked
            and self._to_source.setdefault(target.identity, source.identity) != source.identity
        ):
            yield "a separate file in the source is a hard link in the target"


def _differences(pair: Pair, links: _Links, content: bool, stop: Stop) -> list[str]:
    source, target = pair.source, pair.target
    if pair.error:
        return [f"cannot be read: {pair.error}"]
    if source is None or target is None:
        return ["missing from the target" if source else "only in the target"]
    if source.kind != target.kind:
        return [f"a {source.kind_name} in the source, a {target.kind_name} in the target"]
    found = [*_metadata(source, target), *links.check(source, target)]
    try:
        found += _attributes(pair)
        if source.kind == S_IFLNK and os.readlink(pair.source_path) != os.readlink(
            pair.target_path
        ):
            found.append("the symlink points elsewhere")
        if source.kind == S_IFREG and source.size == target.size:
            if holes_filled(pair.source_path, source, target):
                found.append("its holes are filled in")
            if content and not same_content(pair.source_path, pair.target_path, stop):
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
