"""Undoing what terminals, mail and forums do to output, and finding the JSON in it."""

import json
import re
import unicodedata

from zinstall.model.errors import BadInput

_INVISIBLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00\u200b\u200e\u200f\u2060\ufeff]")
_JSON_START = re.compile(r'^(?:\[\s*)?\{\s*(?:"|\Z)|\{\s*"json_format_version"', re.MULTILINE)
_JSON_FRAGMENT = re.compile(
    r"\b(?:json_format_version|exit_status|smart_status|model_name|(?:logical|physical)_block_size)"
    r"[\"'\u201d] ?:"
)
_OTHER_JSON_STYLE = re.compile(r"^(?:json\.\S+ = |json_format_version:)", re.MULTILINE)
_SAVE_AGAIN = "Save the whole output of `smartctl -j -x DEVICE` again."


def tidy(text: str) -> str:
    """The same lines without colour, quote marks or indentation, and with single plain spaces."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    lines = re.split(r"\r\n?|\n", text)
    return "\n".join(" ".join(line.split()).lstrip("> ") for line in lines)


def split_json(text: str) -> tuple[list[object], str]:
    """The JSON documents in tidied text, and the text around them."""
    if _OTHER_JSON_STYLE.search(text):
        raise BadInput(f"smartctl's --json=g and --json=y styles are not read. {_SAVE_AGAIN}")
    documents: list[object] = []
    around: list[str] = []
    position = 0
    while start := _JSON_START.search(text, position):
        around.append(text[position : start.start()])
        document, position = _decode(text, start.start())
        documents += document if isinstance(document, list) else [document]
    rest = "\n".join([*around, text[position:]])
    if _JSON_FRAGMENT.search(rest):
        raise BadInput(f"The JSON is incomplete or damaged at its start. {_SAVE_AGAIN}")
    return documents, rest


def _decode(text: str, start: int) -> tuple[object, int]:
    # Not strict, because mail wraps long strings.
    decoder = json.JSONDecoder(strict=False, parse_int=_bounded_int)
    try:
        return decoder.raw_decode(text, start)
    except RecursionError:
        raise BadInput("The JSON is nested too deeply to be smartctl output.") from None
    except json.JSONDecodeError as error:
        fault = "damaged or incomplete" if "}" in text[error.pos :] else "cut off"
        raise BadInput(f"The JSON is {fault} at line {error.lineno}. {_SAVE_AGAIN}") from None


def _bounded_int(digits: str) -> int | None:
    # The widest counters have 128 bits, and int() raises on thousands of digits.
    return int(digits) if len(digits) <= 40 else None
