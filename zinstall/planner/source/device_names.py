"""Stable names for devices that the tables call /dev/sdb1, which a change of disks can shift."""

import re
from collections.abc import Iterable, Iterator, Mapping

from zinstall.model.disk import KERNEL_NAME, BlockDevice
from zinstall.model.machine import Machine
from zinstall.model.tables import CrypttabEntry, FstabEntry

# mdadm numbers arrays that it has no name for from 127 down.
_SHIFTING = rf"(?:{KERNEL_NAME.pattern}|/dev/dm-\d+|/dev/md1[12]\d(?:p\d+)?)"
_IN_A_LINE = re.compile(rf"(?<![^\s=:]){_SHIFTING}(?![^\s,:])")
_TAGS = {"/dev/disk/by-uuid/": "UUID=", "/dev/disk/by-partuuid/": "PARTUUID="}
_PLAIN = re.compile(r"[\w./:+-]+", re.ASCII)
_VOLUMES = (None, "crypto_LUKS", "BitLocker", "cs_fvault2")


def can_shift(source: str) -> bool:
    return re.fullmatch(_SHIFTING, source) is not None


def is_formatted_at_boot(entry: CrypttabEntry | FstabEntry) -> bool:
    keys = {option.partition("=")[0] for option in entry.options}
    return bool(keys & {"swap", "tmp", "x-systemd.makefs"})


def names_in(line: str) -> list[str]:
    return [match[0] for match in _IN_A_LINE.finditer(line)]


def with_stable_names(line: str, names: Mapping[str, str]) -> str:
    return _IN_A_LINE.sub(lambda match: names.get(match[0], match[0]), line)


def as_source(name: str) -> str:
    """As tables usually spell it. Options and units take only the path."""
    for folder, tag in _TAGS.items():
        if name.startswith(folder):
            return tag + name.removeprefix(folder)
    return name


def stable_names(machine: Machine) -> dict[str, str]:
    """For each shifting name in the tables. Empty where the device is unknown, or has none."""
    names: dict[str, str] = {}
    for name, devices, by_content in sorted(_uses(machine), key=lambda use: use[2]):
        if name not in names:
            found = _stable(machine, devices[0], by_content) if devices else ()
            names[name] = next(filter(_PLAIN.fullmatch, found), "")
    return names


def nameless_sources(machine: Machine) -> set[str]:
    return {name for name, stable in stable_names(machine).items() if not stable}


def _uses(machine: Machine) -> Iterator[tuple[str, list[BlockDevice], bool]]:
    """A name, the device that it is known to mean, and whether its content outlasts a boot."""

    def named(name: str) -> list[BlockDevice]:
        return [device for _, device in machine.named(name)]

    def helpers(words: Iterable[str]) -> Iterator[tuple[str, list[BlockDevice], bool]]:
        return ((name, named(name), True) for name in names_in(" ".join(words)))

    for volume in machine.crypttab:
        opened = named(f"/dev/mapper/{volume.name}")
        under = [d for _, d in machine.devices() if any(c in opened for c in d.children)]
        formats = is_formatted_at_boot(volume)
        if can_shift(volume.source):
            # The names may have shifted already, so only an open volume shows what to format.
            locked = [d for d in named(volume.source) if d.filesystem in _VOLUMES]
            yield volume.source, under or ([] if formats else locked), not formats
        if opened:
            yield from helpers((volume.key, *volume.options))
    visible = {m.target: m for m in machine.mounts if m.filesystem != "autofs" and not m.covered}
    for entry in (*machine.fstab, *machine.units.values()):
        mount = visible.get(entry.target)
        if can_shift(entry.source):
            mounted = [device for _, device in machine.devices_of(mount)] if mount else []
            fitting = [device for device in named(entry.source) if _fits(entry, device)]
            yield entry.source, mounted or fitting, True
        if mount:
            yield from helpers(entry.options)


def _fits(entry: FstabEntry, device: BlockDevice) -> bool:
    kinds = {"ntfs" if kind.startswith("ntfs") else kind for kind in entry.filesystem.split(",")}
    return device.filesystem is not None and bool(kinds & {"auto", device.filesystem})


def _stable(machine: Machine, device: BlockDevice, by_content: bool) -> Iterator[str]:
    """The best first."""

    def is_unique(tag: str) -> bool:
        return len({found.path for _, found in machine.named(tag)}) == 1

    if device.path.startswith("/dev/mapper/") and not machine.rescue:
        yield device.path
    is_told_apart = device.filesystem == "btrfs" or is_unique(f"UUID={device.uuid}")
    if by_content and device.uuid and is_told_apart:
        yield f"/dev/disk/by-uuid/{device.uuid}"
    if device.partition_uuid and is_unique(f"PARTUUID={device.partition_uuid}"):
        yield f"/dev/disk/by-partuuid/{device.partition_uuid}"
    # A USB adapter can report its own serial number, whichever disk is in it.
    by_id = (alias for alias in device.aliases if alias.startswith("/dev/disk/by-id/"))
    yield from sorted(alias for alias in by_id if by_content or "/usb-" not in alias)
