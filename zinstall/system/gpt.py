"""Changing a partition table so that a power cut at any instant leaves the old or the new one.

A GPT's header has the checksum of its entries, so a partitioner that overwrites both in place has
a moment at which they disagree, and Linux does not then read the backup. Here the header, which is
one sector, only ever turns to entries that are already whole.
"""

import struct
import uuid
import zlib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from zinstall.model.errors import Refused
from zinstall.system.sectors import Sectors, Writes

_HEADER = struct.Struct("<8sIII4xQQQQ16sQIII")
_ENTRY = struct.Struct("<16s16sQQQ72s")
_SIGNATURE, _REVISION, _USUAL_COUNT, _MOST_ENTRIES = b"EFI PART", 0x10000, 128, 4096
_HOME = 2
_MOST = 2**32 - 1
"""The sectors that an MBR can count."""
_SLOTS_AT, _SLOT, _PROTECTIVE, _ACTIVE = 446, struct.Struct("<B3sB3sII"), 0xEE, 0x80


class Entry(NamedTuple):
    """Positions are in bytes."""

    type: str
    guid: str
    start: int
    size: int
    name: bytes = b""
    attributes: int = 0


Entries = Mapping[int, Entry]
"""By their numbers."""


class _Slot(NamedTuple):
    flag: int
    kind: int
    length: int


class _Header(NamedTuple):
    signature: bytes
    revision: int
    size: int
    checksum: int
    own: int
    other: int
    first_usable: int
    last_usable: int
    guid: bytes
    entries_at: int
    slots: int
    entry_size: int
    entries_checksum: int

    def packed(self) -> bytes:
        unsummed = self._replace(size=_HEADER.size, checksum=0)
        return _HEADER.pack(*unsummed._replace(checksum=zlib.crc32(_HEADER.pack(*unsummed))))


def entry_name(text: str) -> bytes:
    return text.encode("utf-16-le")


def _slots(mbr: bytes) -> list[_Slot]:
    """The partitions in an MBR."""
    rows = _SLOT.iter_unpack(mbr[_SLOTS_AT : _SLOTS_AT + 4 * _SLOT.size])
    return [_Slot(flag, kind, length) for flag, _, kind, _, _, length in rows if kind]


def is_gpt(disk: Sectors) -> bool:
    return any(slot.kind == _PROTECTIVE for slot in _slots(disk.read(0)))


def _protective(disk: Sectors) -> bytes:
    """Some BIOSes start only a disk with an active partition, so that flag is kept."""
    mbr = disk.read(0)
    flag = max((slot.flag & _ACTIVE for slot in _slots(mbr)), default=0)
    slot = _SLOT.pack(flag, b"\0\2\0", _PROTECTIVE, b"\xff" * 3, 1, min(disk.count - 1, _MOST))
    return mbr[:_SLOTS_AT] + slot.ljust(4 * _SLOT.size, b"\0") + mbr[_SLOTS_AT + 4 * _SLOT.size :]


def _length(disk: Sectors, header: _Header) -> int:
    return -(-header.slots * _ENTRY.size // disk.size)


def _read(disk: Sectors) -> tuple[_Header, bytes]:
    def refusal(cause: str) -> Refused:
        return Refused(
            f"The partition table of {disk.name} {cause}, so zinstall does not change it. "
            "`sgdisk --verify` says more."
        )

    if [slot.kind for slot in _slots(disk.read(0))] != [_PROTECTIVE]:
        raise refusal("is a hybrid of GPT and MBR" if is_gpt(disk) else "is no GPT")
    raw = disk.read(1)[: _HEADER.size]
    header = _Header(*_HEADER.unpack(raw))
    if header.signature != _SIGNATURE or header.packed() != raw or header.last_usable >= disk.count:
        raise refusal("has a damaged header")
    is_placed = header.entries_at in (_HOME, header.other - _length(disk, header))
    if header.entry_size != _ENTRY.size or not 0 < header.slots <= _MOST_ENTRIES or not is_placed:
        raise refusal("has an unusual form")
    array = disk.read(header.entries_at, _length(disk, header))[: header.slots * _ENTRY.size]
    if zlib.crc32(array) != header.entries_checksum:
        raise refusal("has damaged entries")
    return header, array


def read_entries(disk: Sectors) -> dict[int, Entry]:
    return {
        number: Entry(
            type=str(uuid.UUID(bytes_le=kind)),
            guid=str(uuid.UUID(bytes_le=guid)),
            start=first * disk.size,
            size=(last + 1 - first) * disk.size,
            name=name,
            attributes=attributes,
        )
        for number, (kind, guid, first, last, attributes, name) in enumerate(
            _ENTRY.iter_unpack(_read(disk)[1]), 1
        )
        if any(kind)
    }


def _array(disk: Sectors, header: _Header, entries: Entries) -> bytes:
    ordered = sorted(entries.items(), key=lambda item: item[1].start)
    for (number, entry), (later, following) in pairwise(ordered):
        if entry.start + entry.size > following.start:
            raise Refused(f"The partitions {number} and {later} of {disk.name} would overlap.")
    array = bytearray(header.slots * _ENTRY.size)
    for number, entry in entries.items():
        first, last = entry.start // disk.size, (entry.start + entry.size) // disk.size - 1
        if number > header.slots or first < header.first_usable or last > header.last_usable:
            raise Refused(f"The partition {number} does not fit into a GPT on {disk.name}.")
        ids = (uuid.UUID(each).bytes_le for each in (entry.type, entry.guid))
        values = (*ids, first, last, entry.attributes, entry.name)
        _ENTRY.pack_into(array, (number - 1) * _ENTRY.size, *values)
    return bytes(array)


def _table(disk: Sectors, header: _Header, entries: Entries) -> tuple[_Header, bytes, Writes]:
    """The primary header, the entries, and the backup at the disk's present end."""
    last = disk.count - 1
    at_end = last - _length(disk, header)
    header = header._replace(own=1, other=last, last_usable=at_end - 1, entries_at=_HOME)
    array = _array(disk, header, entries)
    header = header._replace(entries_checksum=zlib.crc32(array))
    backup = header._replace(own=last, other=1, entries_at=at_end)
    return header, array, {at_end: array, last: backup.packed()}


def _coming_home(header: _Header, array: bytes) -> Iterator[Writes]:
    yield {_HOME: array}
    yield {1: header._replace(entries_at=_HOME).packed()}


def change(disk: Sectors, entries: Entries) -> list[Writes]:
    """The stages that give a GPT these entries."""
    old, old_array = _read(disk)
    header, array, backup = _table(disk, old, entries)
    is_enlarged = _slots(disk.read(0))[0].length < min(disk.count - 1, _MOST)
    return [
        # After a cut, the header may still rely on the backup's entries.
        *(_coming_home(old, old_array) if old.entries_at != _HOME else ()),
        backup,
        {1: header._replace(entries_at=min(backup)).packed()},
        *_coming_home(header, array),
        *([{0: _protective(disk)}] if is_enlarged else []),
    ]


def from_mbr(disk: Sectors, guid: str, entries: Entries) -> list[Writes]:
    """Nothing heeds the GPT before the last stage. A boot loader must have left its place."""
    blank = _Header(
        *(_SIGNATURE, _REVISION, _HEADER.size, 0, 0, 0, 0, 0),
        *(uuid.UUID(guid).bytes_le, 0, _USUAL_COUNT, _ENTRY.size, 0),
    )
    blank = blank._replace(first_usable=_HOME + _length(disk, blank))
    header, array, backup = _table(disk, blank, entries)
    return [{1: header.packed(), _HOME: array, **backup}, {0: _protective(disk)}]
