"""A system's key files, and the search for their contents in other files."""

import mmap
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from zinstall.model.sizes import MIB
from zinstall.model.tables import CrypttabEntry, crypttab_entries
from zinstall.planner.boot.tables import MARK
from zinstall.planner.source.dependent_keys import plain_key
from zinstall.system import zfs
from zinstall.system.files import open_plain
from zinstall.system.installation import Installation
from zinstall.system.threads import Stop

# By path.
Keys = Mapping[str, bytes]

_LONGEST = 8 * MIB  # cryptsetup reads no more
_SHORTEST_PART = 16  # a shorter key can be a word that programs contain by chance
_IMPLICIT = "/etc/cryptsetup-keys.d"


async def read_keys(system: Installation, pools: Iterable[str] = ()) -> Keys:
    """Those of LUKS volumes, and those of the imported `pools`."""
    tree = system.tree
    # The old disk's key opens it still, after its line was commented out.
    volumes = crypttab_entries(tree.read("/etc/crypttab").replace(MARK, ""))
    parts = {f"{_IMPLICIT}/{name}": (0, _LONGEST) for name in tree.names(_IMPLICIT)}
    parts |= dict.fromkeys(await zfs.key_files(system.host, *pools) if pools else (), (0, _LONGEST))
    parts |= {path: _used_part(volume) for volume in volumes if (path := plain_key(volume))}
    keys = {}
    for path, (offset, size) in parts.items():
        if tree.path(path).is_file():
            with open_plain(tree.path(path)) as file:
                file.seek(offset)
                keys[path] = file.read(size).rstrip(b"\n")
    return {path: key for path, key in keys.items() if key}


def _used_part(volume: CrypttabEntry) -> tuple[int, int]:
    found = (re.fullmatch(r"keyfile-(offset|size)=([0-9]{1,18})", o) for o in volume.options)
    given = {match[1]: int(match[2]) for match in found if match}
    return given.get("offset", 0), min(given.get("size") or _LONGEST, _LONGEST)


def holders(keys: Keys, files: Iterable[Path], stop: Stop) -> Iterator[tuple[str, Path]]:
    """Each key with each of the files that holds it, under any name and at any offset."""
    for path in files:
        stop.check()
        if path.is_symlink() or not path.is_file() or not path.stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            yield from ((name, path) for name, key in keys.items() if _holds(data, key))


def _holds(data: mmap.mmap, key: bytes) -> bool:
    if len(key) >= _SHORTEST_PART:
        return data.find(key) >= 0
    return len(data) <= 2 * _SHORTEST_PART and data[:].rstrip(b"\n") == key
