"""A system's description, in properties of the dataset that holds its backup over SSH."""

import base64
import itertools
import textwrap
import zlib
from collections.abc import Mapping

from zinstall.engine.formats import decode, encode
from zinstall.model.backup import DESCRIPTION, Description
from zinstall.model.errors import Refused
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.origin import Origin
from zinstall.system.jsonfile import MAX_JSON_BYTES

# A property holds less than 8 KiB.
_PIECE = 8000


def for_strangers(layout: Layout, origin: Origin, packages: dict[str, str]) -> Description:
    """It lies there in the clear. A restore takes the rest from the system's own record."""
    upkeep = layout.upkeep.but(mail=None)
    return Description(
        layout=layout.but(disks=tuple(map(_anonymous, layout.disks)), upkeep=upkeep),
        # The UUIDs guard the old disk even if that record is lost.
        origin=Origin(
            source_uuid=origin.source_uuid,
            source_stack=origin.source_stack,
            copied_mounts=("/",),
            retired=(),
            run=origin.run.but(keep_running=()),
            may_decrypt=origin.may_decrypt,
        ),
        packages=packages,
    )


def _anonymous(disk: TargetDisk) -> TargetDisk:
    """New disks get partitions of the same sizes, and need nothing else of it."""
    nowhere = "/dev/disk"
    return disk.but(
        path=nowhere, device=nowhere, description="", serial=None, wwn=None, signatures=()
    )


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
