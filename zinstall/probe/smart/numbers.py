"""Whole numbers as any locale groups them, and rounded capacities."""

import re

# Anything outside ASCII may be a separator, or the bytes of one read in the wrong encoding.
_SEPARATOR = r"(?:[,.'_? ]|[^\x00-\x7f]){1,4}"
# Inner groups of two digits are Indian. The last group has three, so "1,00" is not a hundred.
NUMBER = (
    rf"(?:[0-9]{{1,3}}(?:{_SEPARATOR}[0-9]{{2,3}}){{0,12}}{_SEPARATOR}[0-9]{{3}}|[0-9]{{1,39}})"
    r"(?![0-9]|[,.][0-9])"
)
ROUNDED_SIZE = r"[0-9]{1,3}(?:[,.][0-9]{1,2})? ?[KMGTP]B"


def whole_number(text: str) -> int:
    """The value of a match of `NUMBER`."""
    return int(re.sub(r"[^0-9]", "", text))


def rounded_size(text: str) -> int:
    """The bytes in a match of `ROUNDED_SIZE`. smartctl's units are decimal."""
    power = "KMGTP".index(text[-2].upper()) + 1
    hundredths = round(float(text[:-2].replace(",", ".")) * 100)
    return int(hundredths * 1000**power // 100)
