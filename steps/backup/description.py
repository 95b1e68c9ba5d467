"""A system's description, in properties of the dataset that holds its backup over SSH."""

import base64
import itertools
import textwrap
import zlib
from collections.abc import Mapping

from zinstall.engine.formats import decode, encode
from zinstall.model.backup import DESCRIPTION, Description
from zinstall.model.errors import Refused
from zinstall.system.jsonfile import MAX_JSON_BYTES

# A property holds less than 8 KiB.
_PIECE = 8000


def as_properties(description: Description) -> dict[str, str]:
    text = base64.b64encode(zlib.compress(encode(description), 9)).decode()
    return {f"{DESCRIPTION}{n}": piece for n, piece in enumerate(textwrap.wrap(text, _PIECE))}


def from_properties(properties: Mapping[str, str]) -> Description:
    """Pieces that are left of a longer one lie behind the end of the compressed data."""
    names = (f"{DESCRIPTION}{number}" for number in itertools.count())
    pieces = (properties[name] for name in itertools.takewhile(properties.__contains__, names))
    try:
        packed = b"".join(map(base64.b64decode, pieces))
        return decode(Description, zlib.decompressobj().decompress(packed, MAX_JSON_BYTES).decode())
    except (ValueError, zlib.error) as error:
        raise Refused(f"The backup's description of its system cannot be read: {error}.") from None
