"""Cuts what is due into shards of like cost, and keeps their lists of names on disk."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from zinstall.model.sizes import MIB
from zinstall.model.transfer import ENTRY_COST, cost_of
from zinstall.transfer.links import Link
from zinstall.transfer.listing import unpack

SHARD_COST = 32 * MIB

Cargo = Literal["new", "sparse", "other"]
"""What a shard holds: files that the target lacks, the names of one sparse file, or the rest."""
Due = tuple[bytes, int | None]
"""A name, and its size if its content is to be sent."""
Names = list[tuple[bytes, list[bytes]]]
"""Folders, each with some of its names. A folder without any is only to be made."""


class Parcel(NamedTuple):
    """A few due files of one folder."""

    folder: bytes
    cargo: Cargo
    names: bytes = b""
    cost: int = ENTRY_COST
    size: int = 0
    files: int = 0


class Shard(NamedTuple):
    number: int
    cargo: Cargo
    cost: int
    size: int
    files: int


def parcels(folder: bytes, cargo: Cargo, due: list[Due]) -> Iterator[Parcel]:
    names: list[bytes] = []
    size = files = 0
    for name, content in due:
        names.append(name)
        if content is not None:
            size, files = size + content, files + 1
        if (cost := cost_of(size, len(names))) >= SHARD_COST or name == due[-1][0]:
            yield Parcel(folder, cargo, b"/".join(names), cost, size, files)
            names, size, files = [], 0, 0


class Packer:
    """Keeps the lists, and the folders that the pass writes to, in its draft."""

    def __init__(self, draft: sqlite3.Connection) -> None:
        self._draft = draft
        self._open: dict[Cargo, tuple[list[Parcel], int]] = {}
        self.shards: list[Shard] = []
        draft.executescript("""
            CREATE TABLE lists (names);
            CREATE TABLE folders (path PRIMARY KEY, is_new) WITHOUT ROWID;
        """)

    def note_folders(self, folders: Iterable[tuple[bytes, bool]]) -> None:
        """Each with whether it is missing from the target."""
        self._draft.executemany("INSERT OR IGNORE INTO folders VALUES (?, ?)", folders)

    def add(self, found: Iterable[Parcel]) -> None:
        for parcel in found:
            self._stow([parcel])

    def add_links(self, groups: Iterable[list[Link]]) -> None:
        """Every name of a file goes into one shard, or they would arrive as separate files."""
        for group in groups:
            cargo: Cargo = "sparse" if any(link.is_sparse for link in group) else "other"
            places = (link.path.rpartition(b"/") for link in group)
            first, *others = (Parcel(folder, cargo, name) for folder, _, name in places)
            if any(link.is_missing for link in group):
                size = group[0].size
                first = first._replace(cost=cost_of(size, 1), size=size, files=1)
            self.note_folders((parcel.folder, False) for parcel in (first, *others))
            self._stow([first, *others])

    def seal_all(self) -> None:
        for cargo in list(self._open):
            self._seal(cargo)

    def _stow(self, together: list[Parcel]) -> None:
        cargo = together[0].cargo
        held, cost = self._open.get(cargo, ([], 0))
        held += together
        cost += sum(parcel.cost for parcel in together)
        self._open[cargo] = held, cost
        if cost >= SHARD_COST or cargo == "sparse":
            self._seal(cargo)

    def _seal(self, cargo: Cargo) -> None:
        held, cost = self._open.pop(cargo)
        listed = b"\0".join(parcel.folder + b"\0" + parcel.names for parcel in held)
        row = self._draft.execute("INSERT INTO lists VALUES (?)", (listed,))
        size, files = sum(parcel.size for parcel in held), sum(parcel.files for parcel in held)
        self.shards.append(Shard(row.lastrowid or 0, cargo, cost, size, files))


def read_names(draft: sqlite3.Connection, shard: Shard) -> Names:
    query = "SELECT names FROM lists WHERE rowid = ?"
    fields = draft.execute(query, (shard.number,)).fetchone()[0].split(b"\0")
    return list(zip(fields[::2], map(unpack, fields[1::2]), strict=True))


def touched_folders(draft: sqlite3.Connection) -> Iterator[bytes]:
    """The deepest first."""
    return (path for (path,) in draft.execute("SELECT path FROM folders ORDER BY path DESC"))


def present_folders(draft: sqlite3.Connection) -> Iterator[bytes]:
    """Those of the touched ones that the target has already, from the top down."""
    query = "SELECT path FROM folders WHERE NOT is_new ORDER BY path"
    return (path for (path,) in draft.execute(query))
