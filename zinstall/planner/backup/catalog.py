"""What a destination holds: its backups, where each dataset belongs, and how to get one out."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from zinstall.model.backup import BOOTS, COMPLETE, Description, Snapshot, StoredDataset, StoredPool
from zinstall.model.errors import BadInput, Refused
from zinstall.model.job import BackupSource
from zinstall.model.layout import PoolRole
from zinstall.model.paths import enclosing, tidy
from zinstall.model.text import shortened, some_of
from zinstall.planner.backup.included import ORIGINAL_PLACE, files_holder, pools_holder
from zinstall.planner.backup.properties import original_properties
from zinstall.planner.backup.replication import (
    is_backup,
    moment_of,
    name_before,
    parent_of,
    snapshot_prefix,
    tag_of,
    to_replicate,
)

_ENVIRONMENTS: dict[PoolRole, str] = {"rpool": "ROOT", "bpool": "BOOT"}
_MOST_NOTED = 50


class Stream(NamedTuple):
    copy: StoredDataset
    snapshot: str
    base: str
    """The full name of the snapshot that it goes on from, if any."""
    size: int


def _own_name(path: str) -> str:
    return path.rpartition("/")[2]


def default_roots(noted: str) -> list[tuple[int, str]]:
    return [(int(moment), path) for moment, path in re.findall(r"(\d{1,12})=([^,]+)", noted)]


def with_default_root(noted: str, moment: int, path: str) -> str:
    """Every boot environment is in every backup, so only this tells which was in use."""
    roots = default_roots(noted)[-_MOST_NOTED:]
    if not roots or roots[-1][1] != path:
        roots.append((moment, path))
    return ",".join(f"{since}={root}" for since, root in roots)


class Catalog(NamedTuple):
    source: BackupSource
    pools: dict[PoolRole, StoredPool]
    default_root: str
    """The pool's own setting, which is all that a disk of the first release has."""

    def properties(self, copy: StoredDataset) -> dict[str, str]:
        return original_properties(copy, bool(self.source.far))

    def at(self, role: PoolRole, snapshot: str) -> StoredPool:
        """The copies that have it, by the paths that they had then. Parents come first."""
        having = {path: copy for path, copy in self.pools[role].items() if copy.snapshot(snapshot)}
        then = {path: path if name_before(path) in having else name_before(path) for path in having}
        moved = (
            copy.but(path=then[path], origin=then.get(copy.origin, copy.origin), is_opted_out=False)
            for path, copy in having.items()
        )
        return {copy.path: copy for copy in sorted(moved, key=lambda copy: copy.path.count("/"))}

    def _environments(self, role: PoolRole, snapshot: str) -> dict[str, StoredDataset]:
        """The copy of one that the system has destroyed outlives the rest of its backups."""
        parent, copies = _ENVIRONMENTS[role], self.at(role, snapshot)
        inside = (c for c in copies.values() if parent_of(c.path) == parent and parent in copies)
        return {_own_name(copy.path): copy for copy in inside}

    @property
    def backups(self) -> list[str]:
        """The whole ones, oldest first."""
        copies = self.pools["rpool"]
        parents = [c for path, c in copies.items() if name_before(path) == _ENVIRONMENTS["rpool"]]
        taken = [s.name for parent in parents for s in parent.snapshots if is_backup(s)]
        complete = copies[""].properties.get(COMPLETE)
        if not (latest := next((n for n in taken if str(moment_of(n)) == complete), None)):
            raise Refused(f"No backup to {self.source.description} has ever finished.")
        earlier = list[Snapshot]()
        # By their order in each dataset, since a clock can go back.
        for parent in parents:
            if parent.snapshot(latest):
                earlier += takewhile(lambda snapshot: snapshot.name != latest, parent.snapshots)
            else:
                earlier += (s for s in parent.snapshots if moment_of(s.name) < moment_of(latest))
        own = (s for s in earlier if is_backup(s, snapshot_prefix(tag_of(latest))))
        names = dict.fromkeys(s.name for s in sorted(own, key=lambda s: s.created))
        return [*filter(self.environment, names), latest]

    def environment(self, snapshot: str) -> str | None:
        """The one that was the default then, or else the nearest that has the snapshot."""
        roots, boots = (self._environments(role, snapshot) for role in _ENVIRONMENTS)
        noted = default_roots(self.pools["rpool"][""].properties.get(BOOTS, ""))
        line = [path for since, path in reversed(noted) if since <= moment_of(snapshot)][:1]
        line.append(noted[-1][1] if noted else f"ROOT/{_own_name(self.default_root)}")
        while (root := self.pools["rpool"].get(line[-1])) and root.origin not in ("", *line):
            line.append(root.origin)
        return next((n for n in (*map(_own_name, line), *roots) if n in roots and n in boots), None)

    def chosen(self, name: str | None) -> str:
        """The latest backup, or the snapshot of this name."""
        if name is None:
            return self.backups[-1]
        name = name.removeprefix("@")
        if not any(self.at(role, name) for role in self.pools):
            raise BadInput(
                f"{self.source.description} has no snapshot {shortened(name)}. Its backups are: "
                f"{some_of(self.backups[::-1], 8)}."
            )
        return name

    @property
    def holders(self) -> tuple[str, str]:
        tag = tag_of(self.backups[-1])
        return pools_holder(tag), files_holder(tag)

    def _other_environments(self, role: PoolRole, snapshot: str) -> set[str]:
        own, parent = self.environment(snapshot), _ENVIRONMENTS[role]
        inside = {path for path in self.at(role, snapshot) if parent_of(path) == parent}
        return inside - {f"{parent}/{own}"} if own else set()

    def system(self, role: PoolRole, snapshot: str) -> list[StoredDataset]:
        """The datasets that have the snapshot, without data pools and other boot environments."""
        apart, found = {*self.holders, *self._other_environments(role, snapshot)}, {}
        for path, copy in self.at(role, snapshot).items():
            has_parent = not parent_of(path) or parent_of(path) in found
            if path and has_parent and not enclosing(path, apart):
                found[path] = copy
        return to_replicate(found)

    def streams(self, role: PoolRole, snapshot: str) -> Iterator[Stream]:
        """The snapshot of each dataset, and before it those that other datasets are clones of."""
        copies, sent = self.system(role, snapshot), dict[tuple[str, str], str]()
        cloned = {(copy.origin, copy.origin_snapshot) for copy in copies}
        for copy in copies:
            base, size = sent.get((copy.origin, copy.origin_snapshot), ""), 0
            for each in copy.snapshots:
                size += each.written
                if each.name == snapshot or (copy.path, each.name) in cloned:
                    most = min(size, each.referenced) if base else each.referenced
                    yield Stream(copy, each.name, base, most)
                    base, size = f"{copy.name}@{each.name}", 0
                    sent[copy.path, each.name] = base
                if each.name == snapshot:
                    break

    def places(self, snapshot: str) -> dict[str, StoredDataset]:
        """The datasets that have the snapshot, by mount point. What is included counts too."""
        data_pools, found = self.holders[0], dict[str, StoredDataset]()
        for role, pool in self.pools.items():
            others, having = self._other_environments(role, snapshot), self.at(role, snapshot)
            mountpoints: dict[str, str] = {}
            for path, copy in sorted((pool | having).items()):
                settings, parent = self.properties(copy), parent_of(path)
                above = "/" if parent == data_pools else mountpoints.get(parent, "")
                name = _own_name(path)
                inherited = tidy(f"{above}/{name}") if above.startswith("/") else above
                place = settings.get(ORIGINAL_PLACE) or settings.get("mountpoint") or inherited
                mountpoints[path] = place
                can_mount = settings.get("canmount", "off") != "off" and place.startswith("/")
                if can_mount and path in having and not enclosing(path, others):
                    found.setdefault(place, copy)
        return found


class Offer(NamedTuple):
    """A destination as a restore is planned from it."""

    catalog: Catalog
    description: Description
