"""Sizes as people write them."""

import re

KIB, MIB, GIB, TIB = 1024, 1024**2, 1024**3, 1024**4
_SIZE = re.compile(r"(\d{1,9}(?:\.\d{1,3})?) ?([KMGT])(?:i?B)?", re.IGNORECASE | re.ASCII)


def parse_size(text: object) -> int:
    """Every unit is a power of 1024, as in ZFS."""
    match = _SIZE.fullmatch(text.strip()) if isinstance(text, str) else None
    if not match or not float(match[1]):
        raise ValueError('must be a size with its unit, in quotes, such as "512M" or "2G"')
    return int(float(match[1]) * KIB ** ("KMGT".index(match[2].upper()) + 1))


def is_size_or_empty(line: str) -> bool:
    try:
        return not line or parse_size(line) > 0
    except ValueError:
        return False


def short_size(size: int) -> str:
    """A size that `parse_size` reads back, to the KiB."""
    unit = next((n for n in (4, 3, 2) if size % KIB**n == 0), 1)
    return f"{size // KIB**unit}{'KMGT'[unit - 1]}"
