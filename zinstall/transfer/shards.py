"""Cuts what is due into shards of like cost, each for one rsync.

rsync takes longer over a file that is named to it than over one that it finds itself. So a folder
that is new to the target is named whole, unless it is too much for one shard.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from zinstall.model.sizes import KIB, MIB
from zinstall.model.transfer import Cargo
from zinstall.transfer.links import Link
from zinstall.transfer.listing import unpack

ENTRY_COST = 128 * KIB
"""As many bytes as rsync copies in the time that it needs for an empty file."""
LEAST_COST = 64 * MIB
"""Below this, starting another rsync takes longer than it saves."""
_MOST_COST = 40_000 * ENTRY_COST
_MOST_PATHS = 5000
_PARCEL_COST = 32 * MIB

Due = tuple[bytes, int | None, bool]
"""A name, its size if its content is to be sent, and whether it is plain."""


class Parcel(NamedTuple):
    """A few due files of one folder. One without any only says that the folder is touched."""

    key: bytes
    """The folder, spelled so that it sorts right before what lies in it."""
    is_new: bool
    is_plain: bool
    names: bytes = b""
    cost: int = 0
    size: int = 0
    files: int = 0

    @property
    def folder(self) -> bytes:
        return _path_of(self.key).rstrip(b"/")


class Shard(NamedTuple):
    number: int
    cargo: Cargo
    cost: int
    size: int
    files: int


def parcels(folder: bytes, due: list[Due], is_new: bool, is_plain: bool) -> Iterator[Parcel]:
    key = folder.replace(b"/", b"\0") + b"\0" if folder else b""
    yield Parcel(key, is_new, is_plain, cost=ENTRY_COST)
    for kind in {plain for _, _, plain in due}:
        names: list[bytes] = []
        cost = size = files = 0
        for name, content, plain in due:
            if plain == kind:
                names.append(name)
                cost += ENTRY_COST
                if content is not None:
                    cost, size, files = cost + content, size + content, files + 1
                if cost >= _PARCEL_COST:
                    yield Parcel(key, is_new, kind, b"/".join(names), cost, size, files)
                    names, cost, size, files = [], 0, 0, 0
        if names:
            yield Parcel(key, is_new, kind, b"/".join(names), cost, size, files)


@dataclass
class _Load:
    paths: list[bytes] = field(default_factory=list)
    cost: int = 0
    size: int = 0
    files: int = 0

    def count(self, other: "_Load | Parcel") -> None:
        self.cost += other.cost
        self.size += other.size
        self.files += other.files


@dataclass
class _Tree:
    """A folder whose contents are still being read, and what waits for its fate."""

    key: bytes
    is_whole: bool
    is_plain: bool = True
    total: _Load = field(default_factory=_Load)
    held: list[Parcel] = field(default_factory=list)


class Packer:
    """Keeps the lists, and the folders whose attributes no rsync sets, in a pass's draft."""

    def __init__(self, draft: sqlite3.Connection, workers: int) -> None:
        self._draft, self._workers = draft, workers
        self._loads: dict[Cargo, _Load] = {}
        self._remaining = 0
        self.shards: list[Shard] = []
        draft.executescript(f"""
            CREATE TABLE parcels ({", ".join(Parcel._fields)});
            CREATE INDEX in_order ON parcels (key);
            CREATE TABLE lists (paths);
            CREATE TABLE folders (path PRIMARY KEY) WITHOUT ROWID;
        """)

    def add(self, found: list[Parcel]) -> None:
        self._draft.executemany("INSERT INTO parcels VALUES (?, ?, ?, ?, ?, ?, ?)", found)
        self._remaining += sum(parcel.cost for parcel in found)

    def pack_links(self, groups: Iterable[list[Link]]) -> None:
        """Every name of a file goes to one rsync, or they would arrive as separate files."""
        loads = []
        for group in groups:
            is_missing = any(link.is_missing for link in group)
            size = group[0].size * is_missing
            paths = [link.path for link in group]
            load = _Load(paths, size + ENTRY_COST * len(group), size, is_missing)
            if any(link.is_sparse for link in group):
                self._add_shard("sparse", load)
            else:
                loads.append(load)
            for link in group:
                self._note_folder(link.path.rpartition(b"/")[0])
            if len(loads) * ENTRY_COST >= _MOST_COST:
                self._stow_all("linked", loads)
        self._stow_all("linked", loads)

    def _stow_all(self, cargo: Cargo, loads: list[_Load]) -> None:
        others, self._remaining = self._remaining, sum(load.cost for load in loads)
        for load in loads:
            self._stow(cargo, load)
        self._seal_all()
        self._remaining = others
        loads.clear()

    def pack_parcels(self) -> None:
        largest_tree = self._share(6)
        # So little is not worth a second rsync.
        may_split = self._remaining > LEAST_COST
        trees: list[_Tree] = []

        def open_up() -> None:
            for tree in trees:
                tree.is_whole = False
                while tree.held:
                    parcel = tree.held.pop()
                    load = _Load(_paths_in(parcel))
                    load.count(parcel)
                    self._stow("plain" if parcel.is_plain and may_split else "any", load)

        def close_last() -> None:
            tree = trees.pop()
            if not tree.is_whole:
                self._note_folder(_path_of(tree.key).rstrip(b"/"))
                return
            above, _, name = tree.key[:-1].rpartition(b"\0")
            total = tree.total
            whole = (tree.is_plain, name, total.cost, total.size, total.files)
            hold(Parcel(above and above + b"\0", True, *whole))

        def hold(parcel: Parcel) -> None:
            tree = trees[-1]
            tree.held.append(parcel)
            tree.total.count(parcel)
            tree.is_plain &= bool(parcel.is_plain)
            if not (tree.is_whole and parcel.is_new) or tree.total.cost > largest_tree:
                open_up()

        for parcel in map(Parcel._make, self._draft.execute("SELECT * FROM parcels ORDER BY key")):
            while trees and not parcel.key.startswith(trees[-1].key):
                close_last()
            if not trees or trees[-1].key != parcel.key:
                trees.append(_Tree(parcel.key, is_whole=bool(trees)))
            hold(parcel)
        while trees:
            close_last()
        self._seal_all()

    def _share(self, per_worker: int) -> int:
        share = self._remaining // (per_worker * self._workers) if self._workers > 1 else _MOST_COST
        return max(LEAST_COST, min(share, _MOST_COST))

    def _note_folder(self, path: bytes) -> None:
        self._draft.execute("INSERT OR IGNORE INTO folders VALUES (?)", (path,))

    def _stow(self, cargo: Cargo, load: _Load) -> None:
        if not load.paths:
            self._remaining -= load.cost
            return
        shard = self._loads.setdefault(cargo, _Load())
        shard.paths += load.paths
        shard.count(load)
        # Ever smaller shards, so that the workers end together.
        if shard.cost >= self._share(2) or len(shard.paths) >= _MOST_PATHS:
            self._seal(cargo)

    def _seal(self, cargo: Cargo) -> None:
        load = self._loads.pop(cargo)
        self._add_shard(cargo, load)
        self._remaining -= load.cost

    def _add_shard(self, cargo: Cargo, load: _Load) -> None:
        row = self._draft.execute("INSERT INTO lists VALUES (?)", (b"\0".join(load.paths),))
        self.shards.append(Shard(row.lastrowid or 0, cargo, load.cost, load.size, load.files))

    def _seal_all(self) -> None:
        for cargo in list(self._loads):
            self._seal(cargo)


def read_list(draft: sqlite3.Connection, shard: Shard) -> bytes:
    query = "SELECT paths FROM lists WHERE rowid = ?"
    return bytes(draft.execute(query, (shard.number,)).fetchone()[0])


def touched_folders(draft: sqlite3.Connection, deepest_first: bool) -> Iterator[bytes]:
    query = f"SELECT path FROM folders ORDER BY path {'DESC' if deepest_first else ''}"
    return (path for (path,) in draft.execute(query))


def _path_of(key: bytes) -> bytes:
    return key.replace(b"\0", b"/")


def _paths_in(parcel: Parcel) -> list[bytes]:
    folder = _path_of(parcel.key)
    return [folder + name for name in unpack(parcel.names)]
