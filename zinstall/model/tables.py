"""Lines of fstab and crypttab, read one at a time so that an edit can leave the rest alone."""

import re

from zinstall.model.base import Frozen
from zinstall.model.paths import tidy


class FstabEntry(Frozen):
    source: str
    target: str
    filesystem: str
    options: tuple[str, ...] = ()


class CrypttabEntry(Frozen):
    name: str
    source: str


def unescape(field: str) -> str:
    """Undo the octal escapes of fstab and the kernel's mount tables."""
    raw = field.encode(errors="surrogateescape")
    plain = re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), raw)
    return plain.decode(errors="surrogateescape")


def _fields(line: str) -> list[str]:
    fields = re.findall(r"[^ \t\r\n]+", line.lstrip("\ufeff"))
    return [] if not fields or fields[0].startswith("#") else fields


def fstab_entry(line: str) -> FstabEntry | None:
    """None for a comment, a blank line, or a line that mount would ignore as malformed."""
    fields = _fields(line)
    if len(fields) < 3 or not all(re.fullmatch(r"-?\d+", number) for number in fields[4:6]):
        return None
    target = unescape(fields[1])
    return FstabEntry(
        source=unescape(fields[0]),
        target=tidy(target) if target.startswith("/") else target,
        filesystem=fields[2],
        options=tuple(fields[3].split(",")) if len(fields) > 3 else (),
    )


def crypttab_entry(line: str) -> CrypttabEntry | None:
    fields = _fields(line)
    return CrypttabEntry(name=fields[0], source=unescape(fields[1])) if len(fields) > 1 else None


def fstab_entries(text: str) -> tuple[FstabEntry, ...]:
    return tuple(filter(None, map(fstab_entry, text.split("\n"))))


def crypttab_entries(text: str) -> tuple[CrypttabEntry, ...]:
    return tuple(filter(None, map(crypttab_entry, text.split("\n"))))
