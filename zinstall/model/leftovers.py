"""What a conversion did not take along, and so exists only on the old disks."""

from typing import Literal

from zinstall.model.base import Frozen

Kind = Literal[
    "filesystem",
    "volume",
    "subvolume",
    "snapshot",
    "hidden",
    "excluded",
    "lost",
    "newer",
    "unknown",
    "unseen",
]


class Leftover(Frozen):
    kind: Kind
    names: tuple[str, ...]
    unlisted: int = 0
    """How many more there are."""
    uuids: tuple[str, ...]
    """Of their filesystem and the layers under it. A disk with any of these holds them."""
