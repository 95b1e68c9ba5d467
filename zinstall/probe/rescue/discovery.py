"""Which filesystems are the root of an installed system."""

import os
from collections.abc import Iterable, Sequence

from pydantic import SecretStr

from zinstall.model.disk import BlockDevice
from zinstall.model.paths import OPENED_SYSTEM
from zinstall.model.systems import COPYABLE, Discovery, InstalledSystem
from zinstall.model.text import size_text
from zinstall.probe.machine import probe_distribution
from zinstall.probe.rescue.layers import SourceLayers, open_layers
from zinstall.probe.rescue.mounting import Unmountable, mounted_untouched
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.tree import Tree

_SUBVOLUME_INODE = 256


async def discover(host: Host, passphrases: Sequence[SecretStr]) -> Discovery:
    async with open_layers(host, passphrases) as layers:
        candidates = (device for device in layers.devices() if "/" not in device.mountpoints)
        systems, failures = await systems_on(layers, candidates)
        return Discovery(
            systems=tuple(systems),
            locked=tuple(f"{d.path} ({size_text(d.size)})" for d in layers.locked()),
            problems=(*layers.problems, *(f"{failure.cause}." for failure in failures)),
        )


async def systems_on(
    layers: SourceLayers, devices: Iterable[BlockDevice]
) -> tuple[list[InstalledSystem], list[Unmountable]]:
    systems, failures = [], []
    # One btrfs can span devices, while two other filesystems with one UUID are clones.
    filesystems = {
        d.uuid if d.filesystem == "btrfs" else d.path: d
        for d in devices
        if d.filesystem in COPYABLE and not d.children
    }
    for device in filesystems.values():
        try:
            systems += await _roots_in(layers, device)
        except Unmountable as failure:
            failures.append(failure)
    return systems, failures


async def _roots_in(layers: SourceLayers, device: BlockDevice) -> list[InstalledSystem]:
    top, subvolumes = layers.host.path(OPENED_SYSTEM), [""]
    options = []
    if device.filesystem == "btrfs":
        # After a rollback with snapper, the default subvolume is the root, however deep it lies.
        async with mounted_untouched(layers, device, OPENED_SYSTEM, peek=True):
            default = Installation(layers.host, OPENED_SYSTEM).mounts()[0].subtree
        subvolumes.append(default.strip("/"))
        options.append("subvol=/")
    async with mounted_untouched(layers, device, OPENED_SYSTEM, *options, peek=True):
        if device.filesystem == "btrfs":
            subvolumes += [p.name for p in top.iterdir() if p.lstat().st_ino == _SUBVOLUME_INODE]
        trees = {name: Tree(top / name) for name in sorted(set(subvolumes))}
        return [
            InstalledSystem(
                root=_lasting_name(layers, device),
                subvolume=name,
                device=device.path,
                filesystem=device.filesystem or "",
                size=device.size,
                name=probe_distribution(tree).name,
                hostname=tree.read("/etc/hostname").strip()[:64],
            )
            for name, tree in trees.items()
            if tree.exists("/etc/fstab") and os.path.lexists(tree.entry("/etc/os-release"))
        ]


def _lasting_name(layers: SourceLayers, device: BlockDevice) -> str:
    link = f"/dev/disk/by-uuid/{device.uuid}"
    is_unique = device.filesystem == "btrfs" or len(layers.named(f"UUID={device.uuid}")) == 1
    return link if device.uuid and is_unique else device.path
