"""Keeps what is drawn within what the terminal can show."""

import os
import re
import unicodedata

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

# What Textual draws by itself, and the Linux console's fonts or a serial terminal may lack.
_PLAIN = {0x2022: "*", 0x2026: "~"} | dict.fromkeys(range(0x2580, 0x2590), " ")


def shows_only_ascii() -> bool:
    """A console's font holds one script at most, and which one cannot be known."""
    locale = os.environ.get("LC_ALL") or os.environ.get("LANG") or "C"
    is_plain = re.match(r"linux|vt\d|ansi", os.environ.get("TERM", ""))
    return bool(is_plain) or not re.search("(?i)utf-?8", locale)


def _as_ascii(found: re.Match[str]) -> str:
    base = unicodedata.normalize("NFD", found[0])[0]
    return (base if base.isascii() else "?") * cell_len(found[0])


class PlainGlyphs(LineFilter):
    def __init__(self, only_ascii: bool = False) -> None:
        super().__init__()
        self._only_ascii = only_ascii

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [s if s.text.isascii() else s._replace(text=self._plain(s.text)) for s in segments]

    def _plain(self, words: str) -> str:
        words = words.translate(_PLAIN)
        return re.sub(r"[^\0-\x7f]", _as_ascii, words) if self._only_ascii else words
