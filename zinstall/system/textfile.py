"""Reading text files the way people really save them."""

import codecs
import sys
from pathlib import Path

from zinstall.model.errors import BadInput
from zinstall.model.text import size_text

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, fallback: str | None = "latin-1") -> str:
    """Text with plain line ends and no byte order mark. Without `fallback`, bad bytes raise."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if fallback is None:
            raise
        text = data.decode(fallback)
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str, what: str, limit: int, fallback: str | None = "latin-1") -> str:
    """Read a file that the user named, or standard input for `-`."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise BadInput(f"The {what} {path} is over the limit of {size_text(limit)}.")
    try:
        return decode(data, fallback)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
