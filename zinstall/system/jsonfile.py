"""Parsing JSON that may be anything, within limits that keep it quick and small."""

import json

from zinstall.model.base import MAX_DIGITS
from zinstall.model.sizes import MIB

MAX_JSON_BYTES = 16 * MIB
MAX_VALUES = 1_000_000
MAX_DEPTH = 64
_TOO_DEEP = f"it is nested over the limit of {MAX_DEPTH} levels"


def parse_json(text: str) -> object:
    """Raises `ValueError`, with the cause as the end of a sentence about the file."""
    # An estimate from above, made before any memory is spent on the values.
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise ValueError(f"it is over the limit of {MAX_VALUES:,} values")
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        where = f", from line {error.lineno} on" if "\n" in text.strip() else ""
        cause = f"it is not whole JSON{where}" if text.strip() else "it is empty"
        raise ValueError(cause) from None
    except ValueError:
        raise ValueError(f"it has a number over the limit of {MAX_DIGITS} digits") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [
            member
            for value in level
            if isinstance(value, (dict, list))
            for member in (value.values() if isinstance(value, dict) else value)
        ]
        if not level:
            return document
    raise ValueError(_TOO_DEEP)
