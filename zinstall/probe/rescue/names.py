"""A system's tables name devices as that system does. Here they may be called otherwise."""

import re
from collections.abc import Iterator

from zinstall.model.disk import KERNEL_NAME, BlockDevice
from zinstall.model.tables import array_entry, crypttab_entries, plain_uuid
from zinstall.probe.filesystems import probe_fstab
from zinstall.probe.rescue.layers import SourceLayers
from zinstall.system.installation import Installation

_ARRAY_NAME = re.compile(r"/dev/md/?(\d+)(p\d+)?")
NOT_KNOWN = ""


def present_names(layers: SourceLayers, system: Installation, root: BlockDevice) -> dict[str, str]:
    tree, fstab = system.tree, probe_fstab(system)
    crypttab = crypttab_entries(tree.read("/etc/crypttab"))
    # What each source must hold, which tells a right guess from a wrong one.
    wanted = {e.source: e.filesystem for e in fstab} | {e.source: "" for e in crypttab}
    arrays = dict(_arrays(layers, tree.read("/etc/mdadm/mdadm.conf")))
    names = dict(_partitions(layers, wanted, root))
    for source in wanted:
        if match := _ARRAY_NAME.fullmatch(source):
            array = arrays.get(f"/dev/md/{match[1]}") or arrays.get(f"/dev/md{match[1]}")
            names[source] = f"{array}{match[2] or ''}" if array else NOT_KNOWN
        elif source in arrays:
            names[source] = arrays[source]
    for entry in crypttab:
        for holder in layers.named(names.get(entry.source, entry.source)):
            names |= {f"/dev/mapper/{entry.name}": inner.path for inner in holder.children}
    return names | {entry.source: root.path for entry in fstab if entry.target == "/"}


def _arrays(layers: SourceLayers, settings: str) -> Iterator[tuple[str, str]]:
    running = {
        plain_uuid(member.uuid or ""): array.path
        for member in layers.devices()
        if member.filesystem == "linux_raid_member"
        for array in member.children
    }
    for name, uuid in filter(
        None, map(array_entry, re.sub(r"\n[ \t]+", " ", settings).split("\n"))
    ):
        if uuid in running:
            yield name, running[uuid]


def _partitions(
    layers: SourceLayers, wanted: dict[str, str], root: BlockDevice
) -> Iterator[tuple[str, str]]:
    """/dev/sda1 is taken for a partition of the root's disk only if nothing else fits."""
    kernel_names = {name: match for name in wanted if (match := KERNEL_NAME.fullmatch(name))}
    own = [disk for disk in layers.disks if any(d.path == root.path for d in disk.tree())]
    spoken_for = {
        d.path for name in wanted.keys() - kernel_names.keys() for d in layers.named(name)
    }
    is_clear = len(own) == 1 and len({match[1] for match in kernel_names.values()}) == 1
    for name, match in kernel_names.items():
        fitting = (
            part.path
            for part in (own[0].children if is_clear else ())
            if (number := KERNEL_NAME.fullmatch(part.path))
            and number[2] == match[2]
            and part.path not in spoken_for
            and (part.filesystem or "") in (wanted[name] or "crypto_LUKS", wanted[name])
        )
        yield name, next(fitting, NOT_KNOWN)
