"""The other machine's disk, with datasets that can be cloned, promoted and renamed."""

import itertools
from dataclasses import dataclass, field

from tests.support.fakes.bystander import Bystander
from tests.support.fakes.programs import settings
from zinstall.system.runner import Result


@dataclass(eq=False)
class Snapshot:
    name: str
    order: int
    content: str


@dataclass
class Dataset:
    properties: dict
    content: str = ""
    origin: Snapshot | None = None
    snapshots: list = field(default_factory=list)


class Lineage(Bystander):
    def __init__(self, root):
        super().__init__(root)
        self._order = itertools.count()
        self.stored = {
            name: Dataset({"mountpoint": place, "canmount": canmount})
            for name, (place, canmount) in self.datasets.items()
        }
        self.boots = self.stored["rpool/ROOT/debian"]

    def _get(self, name):
        return self.stored[name.removeprefix("recovered-")]

    def _here(self, name):
        return f"recovered-{name}" if name.startswith("rpool") else name

    def _every_snapshot(self):
        found = ((f"{n}@{s.name}", s) for n, d in self.stored.items() for s in d.snapshots)
        return dict(sorted(found, key=lambda item: item[1].order))

    def _full_name(self, snapshot):
        return next(name for name, found in self._every_snapshot().items() if found is snapshot)

    def _below(self, top):
        return [n for n in self.stored if f"{n}/".startswith(f"{top.removeprefix('recovered-')}/")]

    def zfs_list(self, *words):
        columns = words[words.index("-o") + 1]
        if {"snapshot", "snapshot,bookmark"} & {*words}:
            facts = {"creation": "{}", "clones": "", "guid": "1"}
            rest = "".join(f"\t{facts.get(column, 0)}" for column in columns.split(",")[1:])
            every = self._every_snapshot().items()
            return "".join(f"{self._here(name)}{rest.format(s.order)}\n" for name, s in every)
        if columns == "name,origin":
            names = map(self._here, self.stored)
            return "".join(f"{name}\t{self.zfs_get('origin', name)}\n" for name in names)
        if columns == "name" or "origin" in columns:
            rest = "" if columns == "name" else "\tfilesystem\t-\t-\t-\t-\t0\t0\t0"
            return "".join(f"{self._here(name)}{rest}\n" for name in self._below(words[-1]))
        self.datasets = {
            name: (dataset.properties["mountpoint"], dataset.properties["canmount"])
            for name, dataset in self.stored.items()
        }
        return super().zfs_list(*words)

    def zfs_get(self, *words):
        if "all" in words:
            return "".join(
                f"{self._here(name)}\t{key}\t{value}\n"
                for name in self._below(words[-1])
                for key, value in self.stored[name].properties.items()
            )
        dataset = self._get(words[-1])
        origin = self._here(self._full_name(dataset.origin)) if dataset.origin else "-"
        return (dataset.properties | {"origin": origin}).get(
            words[-2], "-" if ":" in words[-2] else "0"
        )

    def zfs_set(self, *words):
        self._get(words[-1]).properties |= settings(words[:-1])

    def zfs_snapshot(self, full):
        name, _, tag = full.partition("@")
        dataset = self._get(name)
        dataset.snapshots.append(Snapshot(tag, next(self._order), dataset.content))

    def zfs_clone(self, *words):
        origin = self._every_snapshot()[words[-2].removeprefix("recovered-")]
        assert "canmount=off" in words, "it would be mounted at once"
        clone = Dataset(settings(words), origin.content, origin)
        self.stored[words[-1].removeprefix("recovered-")] = clone

    def zfs_promote(self, name):
        clone = self._get(name)
        former = self.stored[self._full_name(clone.origin).partition("@")[0]]
        cut = former.snapshots.index(clone.origin) + 1
        clone.snapshots[:0], former.snapshots = former.snapshots[:cut], former.snapshots[cut:]
        clone.origin, former.origin = former.origin, clone.origin

    def zfs_rename(self, *words):
        old, new = (name.removeprefix("recovered-") for name in words[-2:])
        assert new not in self.stored
        for name in self._below(old):
            self.stored[new + name[len(old) :]] = self.stored.pop(name)

    def zfs_destroy(self, _recursive, name):
        assert len(self._below(name)) == 1, "its children would go too"
        if any(dataset.origin in self._get(name).snapshots for dataset in self.stored.values()):
            return Result(1, err="filesystem has dependent clones")
        del self.stored[name.removeprefix("recovered-")]
        return None

    def zfs_rollback(self, _recursive, full):
        snapshot = self._every_snapshot()[full.removeprefix("recovered-")]
        dataset = self._get(full.partition("@")[0])
        del dataset.snapshots[dataset.snapshots.index(snapshot) + 1 :]
        dataset.content = snapshot.content

    def zpool_get(self, *words):
        if words[-2:] == ("bootfs", "recovered-rpool"):
            return next(self._here(name) for name, d in self.stored.items() if d is self.boots)
        return super().zpool_get(*words)

    def zpool_set(self, setting, _pool):
        self.boots = self._get(settings([setting])["bootfs"])
