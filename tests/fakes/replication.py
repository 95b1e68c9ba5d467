"""ZFS as a backup sees it, and syncoid. Datasets have snapshots and properties, but no files."""

import itertools
import re
import time
from dataclasses import dataclass, field

from tests.fakes.programs import Programs, settings
from zinstall.system.runner import Result

READ_ONLY = {"filesystem_count", "snapshot_count"}
NOT_INHERITED = {"context", "quota", "snapshot_limit", "volthreading"}


@dataclass
class Stored:
    properties: dict = field(default_factory=dict)
    snapshots: list = field(default_factory=list)
    """Name, GUID and time of each."""
    written: int = 0
    is_encrypted: bool = False


class Replicating(Programs):
    def __init__(self, computer):
        super().__init__(computer)
        self._guids, self.sent, self.room = itertools.count(1), [], 10**9
        self.statuses = {}
        self.stored = {
            name: Stored(
                {"canmount": "off"} if "/" not in name else {}, [], 0, bool(pool.passphrase)
            )
            for pool in computer.pools.values()
            for name in pool.datasets
        }
        computer._programs = self

    def names(self, dataset):
        return [name for name, _, _ in self.stored[dataset].snapshots]

    def _below(self, top):
        self._pool(top)
        return sorted(name for name in self.stored if f"{name}/".startswith(f"{top}/"))

    def zpool_create(self, *words):
        super().zpool_create(*words)
        self.computer.pool_files.rmdir()
        name = words[-2]
        self.stored[name] = Stored({"canmount": "off"}, is_encrypted="encryption=on" in words)

    def zpool_get(self, *words):
        return "rpool/ROOT/debian" if "bootfs" in words else super().zpool_get(*words)

    def zpool_status(self, *words):
        status = f"status: {self.statuses[words[-1]]}\n" if words[-1] in self.statuses else ""
        return f"  pool: {words[-1]}\n state: ONLINE\n{status}{super().zpool_status(*words)}"

    def zfs_load_key(self, *words):
        return Result(0 if self._stdin == self._pool(words[-1]).passphrase else 255)

    def zfs_list(self, *words):
        if len(words) == 1:
            return Result(0 if words[0] in self.stored else 1)
        found = {name: self.stored[name] for name in self._below(words[-1])}
        if "snapshot" in words:
            rows = [
                (f"{n}@{s}", *facts, 100) for n, d in found.items() for s, *facts in d.snapshots
            ]
        elif "name" in words:
            rows = [(name,) for name in found]
        else:
            rows = [
                (n, "filesystem", "-", n if d.is_encrypted else "-", "-", "-", d.written)
                for n, d in found.items()
            ]
        return "".join("\t".join(map(str, row)) + "\n" for row in rows)

    def zfs_get(self, *words):
        if words[-2] != "all":
            sizes = {"used": "1000", "available": str(self.room)}
            return (sizes | self.stored[words[-1]].properties).get(words[-2], "-")
        return "".join(
            f"{name}\t{key}\t{value}\n"
            for name in self._below(words[-1])
            for key, value in self.stored[name].properties.items()
        )

    def zfs_set(self, *words):
        self._pool(words[-1])
        if settings(words[:-1]).keys() & READ_ONLY:
            return Result(1, err="cannot set property: it is readonly")
        self.stored[words[-1]].properties |= settings(words[:-1])
        return None

    def zfs_inherit(self, *words):
        key, name = words[-2:]
        if key in READ_ONLY or (key in NOT_INHERITED and "-S" not in words):
            return Result(1, err=f"'{key}' property cannot be inherited")
        del self.stored[name].properties[key]
        return None

    def zfs_snapshot(self, *names):
        for dataset, _, tag in (name.partition("@") for name in names):
            assert dataset != "bpool", "older GRUBs could no longer read it"
            assert tag not in self.names(dataset)
            self.stored[dataset].snapshots.append((tag, next(self._guids), int(time.time())))

    def zfs_destroy(self, *words):
        dataset, _, tags = words[-1].partition("@")
        stored = self.stored[dataset]
        if tags:
            stored.snapshots = [s for s in stored.snapshots if s[0] not in tags.split(",")]
        elif stored.snapshots or len(self._below(dataset)) > 1:
            return Result(1, err="filesystem has children")
        else:
            del self.stored[dataset]
        return None

    def zfs_rollback(self, _recursive, name):
        dataset, _, tag = name.partition("@")
        del self.stored[dataset].snapshots[self.names(dataset).index(tag) + 1 :]

    def zfs_rename(self, old, new):
        for name in self._below(old):
            self.stored[new + name[len(old) :]] = self.stored.pop(name)

    def syncoid(self, *words):
        source, target = self.stored[words[-2]], words[-1]
        assert self._pool(target)
        assert target.rpartition("/")[0] in self.stored
        assert ("--sendoptions=w" in words) == source.is_encrypted
        is_new = target not in self.stored
        is_exception = self.stored[target.rpartition("/")[0]].is_encrypted > source.is_encrypted
        if is_new and is_exception and "encryption=off" not in " ".join(words):
            return Result(2, err="inherited key must be loaded")
        copy = self.stored.setdefault(target, Stored(is_encrypted=source.is_encrypted))
        shared = [snapshot for snapshot in copy.snapshots if snapshot in source.snapshots]
        if not shared and not is_new:
            return Result(2, err="Cowardly refusing to destroy your existing target.")
        due = (
            source.snapshots[source.snapshots.index(shared[-1]) + 1 :]
            if shared
            else source.snapshots
        )
        is_refused = "encryption=off" in " ".join(words) and len(due) > is_new
        if is_refused:
            due = due[: int(is_new)]
        kept = copy.snapshots[: copy.snapshots.index(shared[-1]) + 1] if shared else []
        copy.snapshots, copy.written = kept + due, 0
        copy.properties |= dict(re.findall(r"o (canmount)=(\w+)", " ".join(words)))
        self.sent += [(target, name) for name, _, _ in due]
        return Result(1, err="cannot be set for incremental streams") if is_refused else None
