"""What a destination holds: its backups, where each dataset belongs, and how to get one out."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from zinstall.model.backup import COMPLETE, Description, StoredDataset, StoredPool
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
    parent_of,
    snapshot_prefix,
    tag_of,
    to_replicate,
)

_ENVIRONMENTS: dict[PoolRole, str] = {"rpool": "ROOT", "bpool": "BOOT"}


class Stream(NamedTuple):
    copy: StoredDataset
    snapshot: str
    base: str
    """The full name of the snapshot that it goes on from, if any."""
    size: int


class Catalog(NamedTuple):
    source: BackupSource
    pools: dict[PoolRole, StoredPool]
    default_root: str
    """The path of the root that the last backup boots."""

    def properties(self, copy: StoredDataset) -> dict[str, str]:
        return original_properties(copy, bool(self.source.far))

    def _environments(self, role: PoolRole) -> dict[str, StoredDataset]:
        parent, copies = _ENVIRONMENTS[role], self.pools[role].values()
        return {os.path.basename(c.path): c for c in copies if parent_of(c.path) == parent}

    @property
    def backups(self) -> list[str]:
        """The whole ones, oldest first."""
        roots, complete = self._environments("rpool"), self.pools["rpool"][""].properties
        taken = [s for root in roots.values() for s in root.snapshots if is_backup(s)]
        last = [s for s in taken if str(moment_of(s.name)) == complete.get(COMPLETE)]
        if not last:
            raise Refused(f"No backup to {self.source.description} has ever finished.")
        own = (s for s in taken if is_backup(s, snapshot_prefix(tag_of(last[0].name))))
        names = dict.fromkeys(s.name for s in sorted(own, key=lambda s: s.created))
        latest = last[0].name
        earlier = (n for n in names if moment_of(n) < moment_of(latest) and self.environment(n))
        return [*earlier, latest]

    def environment(self, snapshot: str) -> str | None:
        """The default one if it has that snapshot, or else the nearest that it descends from."""
        roots, boots = self._environments("rpool"), self._environments("bpool")
        line = [os.path.basename(self.default_root)]
        while (root := roots.get(line[-1])) and root.origin and len(line) <= len(roots):
            line.append(os.path.basename(root.origin))
        whole = (name for name in (*line, *roots) if name in roots and name in boots)
        return next(
            (n for n in whole if roots[n].snapshot(snapshot) and boots[n].snapshot(snapshot)), None
        )

    def chosen(self, name: str | None) -> str:
        """The latest backup, or the snapshot of this name."""
        if name is None:
            return self.backups[-1]
        name = name.removeprefix("@")
        if not any(c.snapshot(name) for pool in self.pools.values() for c in pool.values()):
            raise BadInput(
                f"{self.source.description} has no snapshot {shortened(name)}. Its backups are: "
                f"{some_of(self.backups[::-1], 8)}."
            )
        return name

    @property
    def holders(self) -> tuple[str, str]:
        tag = tag_of(self.backups[-1])
        return pools_holder(tag), files_holder(tag)

    def system(self, role: PoolRole, snapshot: str) -> list[StoredDataset]:
        """The datasets that have the snapshot, without data pools and other boot environments."""
        own = self.environment(snapshot)
        others = (c.path for name, c in self._environments(role).items() if name != own)
        apart, found = {*self.holders, *others}, {}
        for path, copy in self.pools[role].items():
            has_parent = not parent_of(path) or parent_of(path) in found
            if path and has_parent and copy.snapshot(snapshot) and not enclosing(path, apart):
                found[path] = copy.but(is_opted_out=False)
        return to_replicate(found)

    def streams(self, role: PoolRole, snapshot: str) -> Iterator[Stream]:
        """The snapshot of each dataset, and before it those that other datasets are clones of."""
        copies, sent = self.system(role, snapshot), set[tuple[str, str]]()
        cloned = {(copy.origin, copy.origin_snapshot) for copy in copies}
        for copy in copies:
            base, size = "", 0
            if (copy.origin, copy.origin_snapshot) in sent:
                base = f"{self.pools[role][copy.origin].name}@{copy.origin_snapshot}"
            for each in copy.snapshots:
                size += each.written
                if each.name == snapshot or (copy.path, each.name) in cloned:
                    most = min(size, each.referenced) if base else each.referenced
                    yield Stream(copy, each.name, base, most)
                    sent.add((copy.path, each.name))
                    base, size = f"{copy.name}@{each.name}", 0
                if each.name == snapshot:
                    break

    def places(self, snapshot: str) -> dict[str, StoredDataset]:
        """The datasets that have the snapshot, by mount point. What is included counts too."""
        own = self.environment(snapshot) or self.environment(self.chosen(None))
        data_pools, found = self.holders[0], dict[str, StoredDataset]()
        for role, pool in self.pools.items():
            others = {c.path for name, c in self._environments(role).items() if name != own}
            mountpoints: dict[str, str] = {}
            for path, copy in pool.items():
                settings, name = self.properties(copy), os.path.basename(path)
                above = (
                    "/" if parent_of(path) == data_pools else mountpoints.get(parent_of(path), "")
                )
                inherited = tidy(f"{above}/{name}") if above.startswith("/") else above
                place = settings.get(ORIGINAL_PLACE) or settings.get("mountpoint") or inherited
                mountpoints[path] = place
                can_mount = settings.get("canmount", "off") != "off" and place.startswith("/")
                if can_mount and copy.snapshot(snapshot) and not enclosing(path, others):
                    found.setdefault(place, copy)
        return found


class Offer(NamedTuple):
    """A destination as a restore is planned from it."""

    catalog: Catalog
    description: Description
