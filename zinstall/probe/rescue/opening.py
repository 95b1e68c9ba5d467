"""One installed system, mounted read-only by its own fstab."""

import contextlib
from collections.abc import AsyncIterator, Collection, Sequence

from pydantic import SecretStr

from zinstall.model.disk import BlockDevice
from zinstall.model.errors import BadInput, Refused, SourceLocked
from zinstall.model.machine import Rescue
from zinstall.model.paths import OPENED_SYSTEM
from zinstall.model.systems import COPYABLE, SYSTEM_MOUNTS, InstalledSystem
from zinstall.model.tables import FstabEntry, crypttab_entries
from zinstall.model.text import some_of
from zinstall.probe.filesystems import probe_fstab
from zinstall.probe.rescue.discovery import systems_on
from zinstall.probe.rescue.layers import SourceLayers, open_layers
from zinstall.probe.rescue.mounting import DirtyJournal, Unmountable, mounted_untouched
from zinstall.probe.rescue.names import NOT_KNOWN, present_names
from zinstall.system.host import Host
from zinstall.system.installation import Installation

_LIST_THEM = "`zinstall systems` lists the installed systems."
_KEY_OPTIONS = ("keyfile-offset=", "keyfile-size=", "key-slot=")


@contextlib.asynccontextmanager
async def open_system(
    host: Host,
    root: str,
    subvolume: str,
    passphrases: Sequence[SecretStr],
    only: Collection[str] = (),
) -> AsyncIterator[Installation]:
    """`root` is the root filesystem's device, or one that holds it and no other system."""
    async with (
        open_layers(host, passphrases, only) as layers,
        contextlib.AsyncExitStack() as mounts,
    ):
        found = await _choose(layers, root, subvolume)
        device = layers.named(found.device)[0]
        options = [f"subvol=/{found.subvolume}"] if found.filesystem == "btrfs" else []
        await mounts.enter_async_context(mounted_untouched(layers, device, OPENED_SYSTEM, *options))
        system = Installation(host, OPENED_SYSTEM)
        await _use_key_files(layers, system, device)
        names = present_names(layers, system, device)
        unmounted = await _mount_the_rest(layers, system, names, mounts)
        # What was opened on other disks would keep them from being targets.
        await layers.close(sparing=_disks_in_use(layers, system, names, device))
        rescue = Rescue(
            root=found.root,
            subvolume=found.subvolume,
            has_apt=host.has_program("apt-get"),
            names=names,
            unmounted=unmounted,
        )
        yield Installation(host, OPENED_SYSTEM, rescue)


def _disks_in_use(
    layers: SourceLayers, system: Installation, names: dict[str, str], root: BlockDevice
) -> list[str]:
    sources = [entry.source for entry in probe_fstab(system)]
    sources += [entry.source for entry in crypttab_entries(system.tree.read("/etc/crypttab"))]
    used = [root, *(d for source in sources for d in layers.named(names.get(source, source)))]
    stacked = {layer.path for device in used for layer in layers.stack(device)}
    return [disk.path for disk in layers.disks if stacked & {d.path for d in disk.tree()}]


async def _choose(layers: SourceLayers, root: str, subvolume: str) -> InstalledSystem:
    tagged = root.replace("/dev/disk/by-uuid/", "UUID=")
    inside = [inner for device in layers.named(tagged) for inner in device.tree()]
    systems, failures = await systems_on(layers, inside)
    matches = [system for system in systems if system.subvolume == subvolume]
    if len(matches := matches if matches or subvolume else systems) == 1:
        return matches[0]
    if systems:
        listed = some_of([system.description for system in systems])
        cause = (
            "holds several systems" if matches else f"has no system in the subvolume {subvolume}"
        )
        raise BadInput(f"{root} {cause}: {listed}. Name one with source.root and source.subvolume.")
    if failures:
        raise failures[0]
    trouble = " ".join((*layers.problems, _LIST_THEM))
    if locked := [d.path for d in layers.locked() if not inside or d in inside]:
        raise SourceLocked(
            f"{root} cannot be reached while {some_of(locked)} is locked, and no passphrase given "
            f"opens that. {' '.join(layers.problems)}".strip()
        )
    if inside:
        raise BadInput(f"{root} holds no installed system. {trouble}")
    raise Refused(f"There is no device {root}. {trouble}")


async def _use_key_files(layers: SourceLayers, system: Installation, root: BlockDevice) -> None:
    tree = system.tree
    for entry in crypttab_entries(tree.read("/etc/crypttab")):
        key = entry.key_file or f"/etc/cryptsetup-keys.d/{entry.name}.key"
        source = present_names(layers, system, root).get(entry.source, entry.source)
        locked = [device for device in layers.locked() if device.answers_to(source)]
        if locked and tree.path(key).is_file() and layers.host.has_program("cryptsetup"):
            options = (f"--{option}" for option in entry.options if option.startswith(_KEY_OPTIONS))
            await layers.unlock(locked[0], [b""], f"--key-file={tree.path(key)}", *options)
            await layers.open_all()


def _holds_files(entry: FstabEntry) -> bool:
    """Binds, shares and the like keep their lines, and have nothing of their own to copy."""
    is_device = entry.source.startswith("/dev/") or "=" in entry.source.partition("/")[0]
    is_idle = "noauto" in entry.options and "x-systemd.automount" not in entry.options
    return (
        entry.target.startswith("/")
        and entry.target != "/"
        and is_device
        and entry.filesystem in (*COPYABLE, "auto")
        and not {"bind", "rbind"} & set(entry.options)
        and (entry.target in SYSTEM_MOUNTS or not is_idle)
    )


async def _mount_the_rest(
    layers: SourceLayers,
    system: Installation,
    names: dict[str, str],
    mounts: contextlib.AsyncExitStack,
) -> dict[str, str]:
    """The result is the places that stay empty, each with the cause."""
    unmounted = {}
    entries = filter(_holds_files, probe_fstab(system))
    for target, entry in sorted({entry.target: entry for entry in entries}.items()):
        options = [
            option
            for option in entry.options
            if option in ("nosuid", "nodev", "noexec")
            or option.startswith(("subvol=", "subvolid="))
        ]
        try:
            device = _device_for(layers, entry, names)
            if not (place := system.tree.path(target)).is_dir():
                raise Unmountable("there is no such folder to mount it on")
            outside = f"/{place.relative_to(layers.host.root)}"
            if device.filesystem in COPYABLE:
                await mounts.enter_async_context(
                    mounted_untouched(layers, device, outside, *options)
                )
        except Unmountable as failure:
            if isinstance(failure, DirtyJournal) and target in SYSTEM_MOUNTS:
                raise
            unmounted[target] = failure.cause
    return unmounted


def _device_for(layers: SourceLayers, entry: FstabEntry, names: dict[str, str]) -> BlockDevice:
    name = names.get(entry.source, entry.source)
    if name == NOT_KNOWN:
        raise Unmountable(f"fstab calls it {entry.source}, which may be another disk from here")
    # The members of an array that has its metadata at the end look like its filesystem too.
    devices = [device for device in layers.named(name) if not device.children]
    if not devices:
        locked = some_of([device.path for device in layers.locked()])
        hint = f", or lies in {locked}, which no passphrase given opens" if locked else ""
        raise Unmountable(f"{entry.source} is not attached{hint}")
    if len(devices) > 1 and devices[0].filesystem != "btrfs":
        raise Unmountable(f"{' and '.join(d.path for d in devices)} are both {entry.source}")
    return devices[0]
