"""The source's swap spaces, and which of them the new system goes without."""

from collections.abc import Iterator
from typing import NamedTuple

from zinstall.model.machine import Machine
from zinstall.model.paths import nearest
from zinstall.model.plan import Selection
from zinstall.planner.source.old_storage import OldStorage
from zinstall.planner.storage import disks


class OldSwap(NamedTuple):
    source: str
    size: int
    """0 if it is not known."""
    is_encrypted: bool
    is_replaced: bool
    """It goes with the old system's storage, encrypted or not."""


def lost_swap(machine: Machine, selection: Selection, pool_is_encrypted: bool) -> list[OldSwap]:
    """Beside an encrypted pool, only swap that is known to be encrypted stays."""
    return [
        space
        for space in _spaces(machine, selection)
        if space.is_replaced or (pool_is_encrypted and not space.is_encrypted)
    ]


def listed_swap(machine: Machine) -> list[str]:
    """What fstab and the hand-written units name."""
    entries = (*machine.fstab, *machine.units.values())
    return list(dict.fromkeys(entry.source for entry in entries if entry.filesystem == "swap"))


def _sources(machine: Machine, selection: Selection) -> Iterator[str]:
    """With those that systemd or a script turned on, which no table names."""
    listed = listed_swap(machine)
    yield from listed
    named = {device.path for source in listed for _, device in machine.named(source)}
    beneath = {volume.source for volume in machine.crypttab}
    yield from (path for path in selection.swap_files if path not in {*listed, *beneath})
    if not machine.rescue:
        active = {d.path for _, d in machine.devices() if "[SWAP]" in d.mountpoints}
        yield from sorted(active - named)


def _spaces(machine: Machine, selection: Selection) -> Iterator[OldSwap]:
    gone = {*OldStorage(machine, selection.mounts).retired, *selection.swap_files}
    own_disks = disks.system_disks(machine, ("/",))
    hidden = {i.path for _, d in machine.devices() if d.kind == "crypt" for i in d.tree()}
    mapped = {f"/dev/mapper/{volume.name}" for volume in machine.crypttab}
    sizes = {swap.path: swap.size for swap in machine.swaps if not machine.rescue}
    places = {mount.target for mount in selection.mounts}
    for source in _sources(machine, selection):
        if source.startswith("/dev/zram"):
            continue
        devices = [device for _, device in machine.named(source)]
        if source.startswith("/") and not source.startswith("/dev/"):
            is_encrypted = disks.is_encrypted(machine, nearest(source, places))
        else:
            is_encrypted = source in mapped or any(device.path in hidden for device in devices)
        yield OldSwap(
            source,
            devices[0].size if devices else sizes.get(source, 0),
            is_encrypted,
            is_replaced=source in gone or bool(machine.disks_behind(source) & own_disks),
        )
