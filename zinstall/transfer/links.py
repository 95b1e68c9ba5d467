"""Hard links, whose names lie in any folders and so are settled after a walk."""

import os
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

_identity = struct.Struct("QQ").pack


class Link(NamedTuple):
    """One name of a file that has several on either side, or is mostly holes."""

    path: bytes
    source: bytes
    target: bytes | None
    is_due: bool = False
    is_missing: bool = False
    """Its content has to be sent."""
    size: int = 0
    is_sparse: bool = False


def identity(device: int, inode: int) -> bytes:
    return _identity(device, inode)


def identity_of(found: os.stat_result) -> bytes:
    return _identity(found.st_dev, found.st_ino)


class Links:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute(f"CREATE TABLE links ({', '.join(Link._fields)})")

    def add(self, links: Iterable[Link]) -> None:
        self._database.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?)", links)

    def wrongly_joined(self) -> Iterator[bytes]:
        """Names that share a file in the target with one that the source keeps apart."""
        return self._strays("target", "source")

    def wrongly_separate(self) -> Iterator[bytes]:
        return self._strays("source", "target")

    def _strays(self, shared: str, other: str) -> Iterator[bytes]:
        rows = self._database.execute(
            f"SELECT path FROM (SELECT path, {other} != first_value({other}) OVER "
            f"(PARTITION BY {shared} ORDER BY is_due, path) AS strays "
            "FROM links WHERE target NOT NULL) WHERE strays"
        )
        return (path for (path,) in rows)

    def forget_targets(self, paths: list[bytes]) -> None:
        if paths:
            self._database.execute("CREATE INDEX by_path ON links (path)")
            self._database.executemany(
                "UPDATE links SET target = NULL, is_due = 1, is_missing = 1 WHERE path = ?",
                zip(paths),
            )

    def due_groups(self) -> Iterator[list[Link]]:
        """All names of each file that has to be sent or linked."""
        rows = map(Link._make, self._database.execute("SELECT * FROM links ORDER BY source"))
        for _, names in groupby(rows, lambda link: link.source):
            group = list(names)
            if any(link.is_due or link.target != group[0].target for link in group):
                yield group
