"""Which btrfs subvolumes a copy of some mounts takes along, and which it does not."""

from typing import NamedTuple

from zinstall.model.machine import Machine
from zinstall.model.paths import is_within, is_within_any, nearest, relative, tidy


class SortedSubvolumes(NamedTuple):
    snapshots: list[str]
    second_views: list[str]
    """Where a subvolume shows inside one mount, although it is copied from a mount of its own."""
    unreached: list[str]
    """Mounted nowhere and inside no mount, named from the top of their filesystem."""


def sort_subvolumes(machine: Machine, copied: tuple[str, ...]) -> SortedSubvolumes:
    result = SortedSubvolumes([], [], [])
    places = [mount.target for mount in machine.mounts]
    sources = list(filter(None, map(machine.mount_at, copied)))
    for subvolume in sorted(machine.subvolumes, key=lambda found: found.path):
        siblings = [mount for mount in sources if mount.number == subvolume.number]
        views = [m for m in machine.mounts if m.number == subvolume.number]
        if siblings and not any(is_within(subvolume.path, m.subtree) for m in views):
            result.unreached.append(subvolume.path)
        has_own_mount = any(mount.subtree == subvolume.path for mount in siblings)
        for mount in siblings:
            if subvolume.path == mount.subtree or not is_within(subvolume.path, mount.subtree):
                continue
            path = tidy(f"{mount.target}/{relative(subvolume.path, mount.subtree)}")
            is_covered = nearest(path, places) != mount.target
            if is_covered or is_within_any(path, (*result.snapshots, *result.second_views)):
                continue
            if has_own_mount:
                result.second_views.append(path)
            elif subvolume.is_snapshot:
                result.snapshots.append(path)
    return result
