from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

# What Textual draws by itself, and the Linux console's fonts or a serial terminal may lack.
_PLAIN = {0x2022: "*", 0x2026: "~"} | dict.fromkeys(range(0x2580, 0x2590), " ")


class PlainGlyphs(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            s if s.text.isascii() else s._replace(text=s.text.translate(_PLAIN)) for s in segments
        ]
