"""The files that differ between a mounted dataset and one of its snapshots."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.system.host import Host
from zinstall.system.zfs import table_rows

_SECONDS = 120
_VERBS = {"+": "added", "-": "removed", "M": "changed", "R": "renamed"}
# Files that were deleted before the snapshot, and that ZFS has freed since.
_ALREADY_DELETED = "(on_delete_queue)"


class Change(NamedTuple):
    verb: str
    path: str

    def __str__(self) -> str:
        return f"{self.verb} {self.path}"


async def changes_since(host: Host, snapshots: Iterable[str], altroot: str) -> list[Change] | None:
    """None if ZFS cannot tell, or takes too long."""
    changes = []
    for snapshot in snapshots:
        try:
            diff = command("zfs", "diff", "-HF", snapshot)
            result = await host.runner.run(diff, timeout=_SECONDS, routine=True)
        except Failure:
            return None
        changes += parse_diff(result.out, altroot)
    return changes


def parse_diff(listing: str, altroot: str) -> list[Change]:
    """A folder is listed only if nothing in it explains its change."""
    rows = [
        (verb, kind, [os.path.normpath(_unescaped(p).removeprefix(altroot) or "/") for p in paths])
        for verb, kind, *paths in table_rows(listing)
        if _ALREADY_DELETED not in paths[0]
    ]
    explained = {os.path.dirname(path) for _, _, paths in rows for path in paths if path != "/"}
    return [
        Change(_VERBS.get(verb, verb), paths[0])
        for verb, kind, paths in rows
        if (verb, kind) != ("M", "/") or paths[0] not in explained
    ]


def _unescaped(path: str) -> str:
    raw = re.sub(rb"\\0([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), path.encode())
    return raw.decode(errors="surrogateescape")
