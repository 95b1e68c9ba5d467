"""What is on the old disk, and neither copied nor kept."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from zinstall.model.disk import EFI_TYPES, BlockDevice
from zinstall.model.journal import Journal, Private
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.leftovers import Kind, Leftover
from zinstall.model.machine import Machine
from zinstall.model.origin import Origin
from zinstall.model.paths import enclosing
from zinstall.model.plan import Selection
from zinstall.model.sizes import MIB
from zinstall.model.text import some_of
from zinstall.planner.source.old_storage import EFI_MOUNTS
from zinstall.planner.source.subvolumes import sort_subvolumes
from zinstall.planner.storage.disks import content, stack_under, system_disks

MOST_NAMES = 2000
_NOT_THE_OWNERS = ("swap", "LVM2_member")
_LARGEST_BOOT_AREA = 32 * MIB
# What a journal without the record has instead: reasons and findings, in the words of that time.
_NOT_ON_THE_OLD_DISK = ("a second view", "a network", "the view of an image", "data on another")
_TOLD_OF: dict[str, tuple[Kind, str]] = {
    "btrfs-unmounted": ("subvolume", r": (.*)\."),
    "btrfs-snapshots": ("snapshot", r": (.*)\."),
    "hidden-files": ("hidden", r" on (.*) are not copied"),
    "left-behind": ("newer", r": (.*)\."),
}
_ONLY_LOGS = re.compile(r"(/var/(log|cache)/[^ ,]*(, |$))+")


def unlisted_volumes(machine: Machine, erased: Iterable[str] = ()) -> tuple[str, ...]:
    """What is on the system's own disks and in none of its tables, such as a guest's disk."""
    own_disks = system_disks(machine, ("/",))
    names = [*(e.source for e in machine.fstab), *(e.source for e in machine.crypttab), *erased]
    known = [device for name in names for _, device in machine.named(name)]
    known += [device for mount in machine.mounts for _, device in machine.devices_of(mount)]
    uuids = {device.uuid for device in known if device.uuid}
    uuids |= {pool.guid for pool in (*machine.zfs.imported, *machine.zfs.cached)}
    found = {
        device.path
        for disk, device in machine.devices()
        if disk.path in own_disks and not (device.children or device.mountpoints)
        if device not in known and device.uuid not in uuids
        if device.partition_type not in EFI_TYPES
        if (device.filesystem or device.kind == "lvm") and device.filesystem not in _NOT_THE_OWNERS
    }
    return tuple(sorted(found))


def source_stacks(machine: Machine, origin: Origin) -> dict[str, tuple[str, ...]]:
    return {
        place: tuple(sorted({d.uuid for d in stack_under(machine, place) if d.uuid}))
        for place in origin.copied_mounts
    }


def uncopied_storage(machine: Machine, origin: Origin, selection: Selection) -> Iterator[Leftover]:
    """The filesystems, or parts of them, that share a disk with what is copied."""
    copied = list(filter(None, map(machine.mount_at, origin.copied_mounts)))
    stacks = source_stacks(machine, origin)
    yield from _uncopied_devices(machine, origin, selection)
    for number, place in {mount.number: mount.target for mount in copied}.items():
        views = [mount for mount in copied if mount.number == number]
        subtrees = {view.subtree for view in views}
        siblings = (m for m in machine.mounts if m.number == number)
        names = [mount.target for mount in siblings if not enclosing(mount.subtree, subtrees)]
        if "/" not in subtrees and views[0].filesystem != "btrfs":
            names.append(f"{views[0].source} outside {some_of(sorted(subtrees))}")
        yield from grouped("filesystem", names, {"/": stacks[place]})
        unreached = sort_subvolumes(machine, tuple(view.target for view in views)).unreached
        yield from grouped("subvolume", unreached, {"/": stacks[place]})
    yield from grouped("snapshot", sort_subvolumes(machine, origin.copied_mounts).snapshots, stacks)


def _uncopied_devices(machine: Machine, origin: Origin, selection: Selection) -> Iterator[Leftover]:
    old_disks = system_disks(machine, origin.copied_mounts)
    replaced = filter(None, map(machine.mount_at, (*origin.copied_mounts, *EFI_MOUNTS)))
    done = {device.path for mount in replaced for _, device in machine.devices_of(mount)}
    swaps = (volume.source for volume in machine.crypttab if "swap" in volume.options)
    done |= {device.path for source in swaps for _, device in machine.named(source)}
    places = {mount.source: mount.target for mount in selection.mounts if not mount.virtual}
    for disk, device in machine.devices():
        if disk.path not in old_disks or device.path in done or not _may_hold_files(device):
            continue
        done.add(device.path)
        # Without a signature, it is at stake only when the whole disk is erased.
        of_disk = [disk.table_uuid] if disk.table_uuid else [d.uuid for d in disk.tree() if d.uuid]
        uuids = set(uuids_under(machine, device) or of_disk)
        place = next((at for source, at in places.items() if device.answers_to(source)), None)
        yield Leftover(
            kind="volume" if device.path in origin.uncopied else "filesystem",
            names=(f"{place or device.path} ({content(device)})",),
            uuids=tuple(sorted(uuids)),
        )


def uuids_under(machine: Machine, device: BlockDevice) -> tuple[str, ...]:
    layers = (layer for _, layer in machine.devices() if device in layer.tree())
    return tuple(sorted({layer.uuid for layer in layers if layer.uuid}))


def _is_zinstalls(device: BlockDevice) -> bool:
    """The new system can be on the old one's disk."""
    is_volume = re.fullmatch(f"/dev/mapper/{LABEL_PREFIX}[0-9a-f]{{8}}", device.path)
    return bool(is_volume) or (device.partition_label or "").startswith(LABEL_PREFIX)


def _may_hold_files(device: BlockDevice) -> bool:
    """A guest's disk or a plain dm-crypt volume shows no signature."""
    if device.children or device.partition_type in EFI_TYPES or _is_zinstalls(device):
        return False
    if device.filesystem:
        return device.filesystem not in _NOT_THE_OWNERS
    return device.kind == "lvm" or device.size > _LARGEST_BOOT_AREA


def grouped(
    kind: Kind, paths: Iterable[str], stacks: Mapping[str, tuple[str, ...]], unlisted: int = 0
) -> Iterator[Leftover]:
    """By the filesystem that they are in."""
    groups = defaultdict(list)
    for path in paths:
        groups[stacks[enclosing(path, stacks) or "/"]].append(path)
    for uuids, names in groups.items():
        more = unlisted + len(names[MOST_NAMES:])
        yield Leftover(kind=kind, names=tuple(names[:MOST_NAMES]), unlisted=more, uuids=uuids)


def old_stacks(
    origin: Origin, sources: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """The UUIDs under each filesystem that was copied."""
    return {"/": tuple(sorted(origin.root_uuids)), **sources}


def unseen_system(stacks: Mapping[str, tuple[str, ...]]) -> Leftover:
    return Leftover(kind="unseen", names=(), uuids=tuple(sorted(set().union(*stacks.values()))))


def left_on_old_disks(journal: Journal) -> tuple[Leftover, ...]:
    """The one record that every erase is held against."""
    private, origin = journal.private or Private(), journal.origin
    root, stacks = tuple(sorted(origin.root_uuids)), old_stacks(origin, private.sources)
    return (
        *(_pieced_together(journal, root) if private.leftovers is None else private.leftovers),
        *grouped("excluded", private.selection.exclude, stacks),
        *grouped("lost", private.accepted, stacks),
        *grouped("newer", private.left_behind, stacks, private.left_behind_unlisted),
        *[unseen_system(stacks)] * private.is_old_system_unseen,
    )


def _pieced_together(journal: Journal, root: tuple[str, ...]) -> Iterator[Leftover]:
    """For a journal without the record. It does not say which disk a filesystem is on."""
    private, stacks = journal.private, {"/": root}
    yield from grouped("volume", journal.origin.uncopied, stacks)
    if private is None or journal.workflow != "convert":
        yield Leftover(kind="unknown", names=(), uuids=root)
        return
    mounts = (
        f"{mount.target} ({mount.source})"
        for mount in private.selection.mounts
        if mount.treatment != "copy" and not mount.virtual and mount.target not in EFI_MOUNTS
        if not mount.reason.startswith(_NOT_ON_THE_OLD_DISK)
    )
    yield from grouped("filesystem", mounts, stacks)
    for finding in private.findings:
        if finding.code in _TOLD_OF:
            kind, pattern = _TOLD_OF[finding.code]
            match = re.search(pattern, finding.message)
            names = match[1] if match else finding.message
            if kind != "newer" or not _ONLY_LOGS.fullmatch(names):
                yield Leftover(kind=kind, names=(names,), uuids=root)
