"""Giving a BIOS another GRUB with the write of one sector.

grub-install overwrites the image that is in use. Here it goes into whichever half of the disk's
first MiB is idle, and the boot sector turns to it once it is whole.
"""

import struct

from zinstall.model.errors import Refused
from zinstall.system.sectors import Sectors, Writes

LOWER, UPPER = range(64, 1024), range(1024, 2048)
"""In sectors. The lower half leaves room for a GPT."""
_SECTOR = struct.Struct("<Q")
# Where the boot sector names the image's first sector, and where that names the rest.
_IMAGE_AT, _REST_AT = 0x5C, 0x1F4
_CODE_BYTES = 440


def require_grub(disk: Sectors) -> None:
    if b"GRUB" not in disk.read(0)[:_CODE_BYTES]:
        raise Refused(f"The BIOS does not start GRUB from {disk.name}.")


def turning_to(disk: Sectors, image: bytes) -> list[Writes]:
    """`image` is a core.img. Nothing but GRUB may lie in the first MiB."""
    require_grub(disk)
    boot_sector, core = bytearray(disk.read(0)), bytearray(image)
    half = LOWER if _SECTOR.unpack_from(boot_sector, _IMAGE_AT)[0] in UPPER else UPPER
    if len(core) > len(half) * disk.size:
        raise Refused(f"GRUB's image is too large for the first MiB of {disk.name}.")
    _SECTOR.pack_into(core, _REST_AT, half.start + 1)
    _SECTOR.pack_into(boot_sector, _IMAGE_AT, half.start)
    return [{half.start: bytes(core)}, {0: bytes(boot_sector)}]


def is_clear_of_gpt(disk: Sectors) -> bool:
    return bool(_SECTOR.unpack_from(disk.read(0), _IMAGE_AT)[0] >= LOWER.start)
