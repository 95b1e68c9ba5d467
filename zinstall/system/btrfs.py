import re

from zinstall.model.machine import BtrfsSubvolume, Mount
from zinstall.model.paths import tidy
from zinstall.system.installation import Installation

_ROW = re.compile(
    r"(?m)^ID (\d+) .*?top level (\d+) parent_uuid (\S+) +received_uuid (\S+) +path (.*)"
)
_SNAPSHOT_FOLDER = re.compile(r"/(\.snapshots|@\.?snapshots|timeshift-btrfs)/")


async def list_subvolumes(system: Installation, mount: Mount) -> list[BtrfsSubvolume]:
    """All of the filesystem's. `mount` must be that of a whole subvolume."""
    # A rescue system may lack the program, which a system on btrfs nearly always has.
    root = None if system.host.has_program("btrfs") else system.root
    place = mount.target if root else system.outside(mount.target)

    async def ask(*words: str) -> str:
        return await system.host.query("btrfs", *words, place, root=root)

    return parse_subvolumes(
        await ask("subvolume", "list", "-q", "-R"),
        await ask("subvolume", "list", "-r"),
        (await ask("inspect-internal", "rootid")).strip(),
        mount,
    )


def parse_subvolumes(
    listing: str, read_only_listing: str, mounted_id: str, mount: Mount
) -> list[BtrfsSubvolume]:
    rows = _ROW.findall(listing)
    parents = {row[0]: row[1] for row in rows}
    read_only = set(re.findall(r"(?m)^ID (\d+) ", read_only_listing))
    found = []
    for own_id, above, origin, received, path in rows:
        while above != mounted_id and above in parents:
            above = parents[above]
        # btrfs names those inside the mounted subvolume from there, and the rest from the top.
        full = tidy(f"{mount.subtree if above == mounted_id else ''}/{path}")
        is_copy = (origin, received) != ("-", "-")
        # A writable snapshot elsewhere is somebody's working copy: a container, or a restored home.
        is_kept = own_id in read_only or _SNAPSHOT_FOLDER.search(full) is not None
        found.append(
            BtrfsSubvolume(number=mount.number, path=full, is_snapshot=is_copy and is_kept)
        )
    return found
