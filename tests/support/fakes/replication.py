"""ZFS as a backup sees it, and syncoid. Only a dataset that is mounted has files."""

import itertools
import json
import re
import shutil
import time
from dataclasses import dataclass, field

from tests.support.fakes.programs import Pool, Programs, settings
from zinstall.system.runner import Result
from zinstall.system.ssh import RELAYED

READ_ONLY = {"filesystem_count", "snapshot_count"}
NOT_INHERITED = {"context", "quota", "snapshot_limit", "volthreading"}


@dataclass
class Stored:
    properties: dict = field(default_factory=dict)
    snapshots: list = field(default_factory=list)
    """Name, GUID and time of each."""
    written: int = 0
    is_encrypted: bool = False
    origin: str = "-"
    bookmarks: list = field(default_factory=list)
    """Like the snapshots. A GUID also tells the order."""
    passphrase: bytes | None = None
    """If it does not inherit its key. One that arrives raw never does."""
    is_unlocked: bool = False
    token: str = "-"
    """The stream that was cut short."""


class Replicating(Programs):
    def __init__(self, computer):
        super().__init__(computer)
        self._guids, self.sent, self.room = itertools.count(1), [], 10**9
        self.statuses, self.held, self.without_bookmarks = {}, set(), set()
        self.far = None
        self.sizes = {}
        """Of snapshots, by GUID. A receive takes that from `room`, and a destroy frees it."""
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

    def marks(self, dataset):
        return [name for name, _, _ in self.stored[dataset].bookmarks]

    def _key_root(self, name):
        own, parent = self.stored[name], name.rpartition("/")[0]
        if not own.is_encrypted:
            return "-"
        inherits = parent and not own.passphrase and self.stored[parent].is_encrypted
        return self._key_root(parent) if inherits else name

    def passphrase_of(self, name):
        pool = self.computer.pools[name.partition("/")[0]]
        return self.stored[self._key_root(name)].passphrase or pool.passphrase or b"its own\n"

    def _is_short_of_room(self, name):
        """Whether `room` is that of its pool."""
        return name.startswith("rpool-")

    def add_pool(self, name, *datasets):
        self.computer.pools[name] = Pool(str(next(self.computer.guids)), None)
        disk = self.computer.add_disk(f"/dev/vd{chr(ord('g') + len(self.computer.spares))}")
        self._join(name, disk["name"])
        self.stored |= {dataset: Stored() for dataset in (name, *datasets)}
        self.computer.publish()

    def add_filesystem(self, place, **fields):
        """Returns the folder with its files."""
        computer = self.computer
        computer.add_disk("/dev/vdf", **{"fstype": "ext4", "uuid": "kept"} | fields)
        computer.other_mounts.append(f"4 1 254:80 / {place} rw - ext4 /dev/vdf rw")
        computer.publish()
        self.files_of(place).mkdir()
        return self.files_of(place)

    def files_of(self, source):
        return self.computer.folder / f"files-{source.replace('/', '+')}"

    def mount(self, *words):
        source, place = words[-2:]
        if "zfs" in words:
            assert self._pool(source).unlocked or not self.stored[source].is_encrypted
            self.files_of(source).mkdir(exist_ok=True)
        if not self.files_of(source).exists():
            return super().mount(*words)
        return self.computer.mount(source, place, self.files_of(source))

    def _size(self, snapshots):
        return sum(self.sizes.get(guid, 100) for _, guid, _ in snapshots)

    def _used(self, top):
        return sum(self._size(self.stored[name].snapshots) for name in self._below(top))

    def _below(self, top):
        self._pool(top)
        return sorted(name for name in self.stored if f"{name}/".startswith(f"{top}/"))

    def zpool_create(self, *words):
        super().zpool_create(*words)
        self.computer.pool_files.rmdir()
        name = words[-2]
        self.stored[name] = Stored({"canmount": "off"}, is_encrypted="encryption=on" in words)

    def zpool_wait(self, *words):
        self._pool(words[-1])

    def zpool_get(self, *words):
        return "rpool/ROOT/debian" if "bootfs" in words else super().zpool_get(*words)

    def complaint_about(self, pool):
        return f"status: {self.statuses[pool]}\n" if pool in self.statuses else ""

    def zfs_load_key(self, *words):
        name, pool = words[-1], self._pool(words[-1])
        if self._stdin != self.passphrase_of(name):
            return Result(255, err="Incorrect key provided")
        if "-n" not in words:
            self.stored[name].is_unlocked = True
            pool.unlocked |= "/" not in name
        return None

    def _has_key(self, name):
        own = self.stored[name]
        return own.is_unlocked if own.passphrase else self._pool(name).unlocked

    def zfs_change_key(self, *words):
        name = words[-1]
        assert self._has_key(name), "its key is not loaded"
        (self.stored[name] if "/" in name else self._pool(name)).passphrase = self._stdin

    def zfs_create(self, *words):
        name, own = words[-1], settings(words)
        is_encrypted = own.pop("encryption", self.stored[name.rpartition("/")[0]].is_encrypted)
        assert name not in self.stored
        assert is_encrypted is not True or self._pool(name).unlocked
        self.stored[name] = Stored(own, is_encrypted=is_encrypted is True)

    def zfs_list(self, *words):
        if len(words) == 1:
            return Result(0 if words[0] in self.stored else 1)
        found = {name: self.stored[name] for name in self._below(words[-1])}
        if "used,available" in words or "name,creation" in words:
            return "" if "snapshot" in words else f"1000\t{self.room}\n"
        if "snapshot,bookmark" in words:
            rows = [
                (f"{n}@{s}", guid, at, self.sizes.get(guid, 100), 1, int(f"{n}@{s}" in self.held))
                for n, d in found.items()
                for s, guid, at in d.snapshots
            ]
            marked = [
                (f"{n}#{s}", guid, at, "-", "-", "-")
                for n, d in found.items()
                for s, guid, at in d.bookmarks
            ]
            rows = sorted(rows + marked, key=lambda row: row[1]) if marked else rows
        elif "name" in words:
            rows = [(name,) for name in found]
        else:
            rows = [
                (
                    n,
                    "filesystem",
                    d.origin,
                    self._key_root(n),
                    d.token,
                    "-",
                    d.written,
                    self._used(n),
                    0,
                )
                for n, d in found.items()
            ]
        return "".join("\t".join(map(str, row)) + "\n" for row in rows)

    def zfs_get(self, *words):
        if words[:3] == ("-Hpo", "value", "used"):
            return "".join(f"{self._used(name)}\n" for name in words[3:])
        if words[-2] == "keystatus" and self.stored[words[-1]].is_encrypted:
            return "available" if self._has_key(words[-1]) else "unavailable"
        if words[-2] == "receive_resume_token":
            return self.stored[words[-1]].token
        if words[-2] != "all":
            room = self.room if self._is_short_of_room(words[-1]) else 10**9
            sizes = {"used": "1000", "available": str(room)}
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
            self.stored[dataset].written = 0

    def zfs_bookmark(self, snapshot, bookmark):
        dataset, _, tag = bookmark.partition("#")
        if dataset.partition("/")[0] in self.without_bookmarks:
            return Result(1, err="cannot create bookmark: bookmark feature not enabled")
        if tag in self.marks(dataset):
            return Result(1, err="cannot create bookmark: bookmark exists")
        self.stored[dataset].bookmarks.append((tag, *self._find(snapshot)[1:]))
        return None

    def _find(self, name):
        dataset, kind, tag = re.split("([@#])", name)
        marks = self.stored[dataset].snapshots if kind == "@" else self.stored[dataset].bookmarks
        return next((mark for mark in marks if mark[0] == tag), None)

    def zfs_destroy(self, *words):
        if "#" in words[-1]:
            return self.stored[words[-1].partition("#")[0]].bookmarks.remove(self._find(words[-1]))
        dataset, _, tags = words[-1].partition("@")
        stored, names = self.stored[dataset], self.names(dataset)
        if not tags:
            self.room += self._used(dataset) * self._is_short_of_room(dataset)
            for name in self._below(dataset):
                del self.stored[name]
                shutil.rmtree(self.files_of(name), ignore_errors=True)
            return None
        spans = (tag.split("%") for tag in tags.split(","))
        doomed = [
            snapshot
            for span in spans
            for snapshot in stored.snapshots[names.index(span[0]) : names.index(span[-1]) + 1]
        ]
        if "-nvp" in words:
            return f"destroy\t{words[-1]}\nreclaim\t{self._size(doomed)}\n"
        self.room += self._size(doomed) * self._is_short_of_room(dataset)
        stored.snapshots = [snapshot for snapshot in stored.snapshots if snapshot not in doomed]
        return None

    def zfs_rollback(self, _recursive, name):
        dataset, _, tag = name.partition("@")
        del self.stored[dataset].snapshots[self.names(dataset).index(tag) + 1 :]

    def zfs_rename(self, old, new):
        dataset, _, tag = old.partition("@")
        if tag:
            snapshots, place = self.stored[dataset].snapshots, self.names(dataset).index(tag)
            snapshots[place] = (new.partition("@")[2], *snapshots[place][1:])
            return
        for name in self._below(old):
            self.stored[new + name[len(old) :]] = self.stored.pop(name)

    def syncoid(self, *words):
        if words[-1].startswith(f"{RELAYED}:"):
            return self.far.take_from_syncoid(self, words)
        return self._sync_from(self, words, words[-1])

    def _sync_from(self, sender, words, target):
        """Like the real one, it prefers any common snapshot to a bookmark, and rolls back to it."""
        source = sender.stored[words[-2]]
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
        copy.properties |= dict(re.findall(r"o (canmount)=(\w+)", " ".join(words)))
        if failure := self._arrive(sender, words[-2], target, kept, due):
            return failure
        return Result(1, err="cannot be set for incremental streams") if is_refused else None

    def _arrive(self, sender, source, target, kept, due):
        copy = self.stored[target]
        if {name for name, _, _ in kept} & {name for name, _, _ in due}:
            return Result(2, err="cannot restore: destination already exists")
        if self._is_short_of_room(target):
            if self._size(due) > self.room:
                return Result(2, err="cannot receive incremental stream: out of space")
            self.room -= self._size(due)
        copy.snapshots, copy.written, copy.token = kept + due, 0, "-"
        copy.passphrase = sender.passphrase_of(source) if copy.is_encrypted else None
        self.sent += [(target, name) for name, _, _ in due]
        return None

    def zfs_send(self, *words):
        """A stream, and the token of half a one, is the names and GUIDs of its two ends."""
        if is_resumed := "-t" in words:
            name, _, base = json.loads(words[-1])[:3]
        else:
            name, base = words[-1], self._find(words[-2])[1] if "-i" in words else None
            assert ("-w" in words) == self.stored[name.partition("@")[0]].is_encrypted
        if not (snapshot := self._find(name)):
            return Result(255, err=f"cannot send: {name} no longer exists")
        if "-nP" in words:
            return f"size\t{self._size([snapshot])}\n"
        return json.dumps([name, snapshot, base, is_resumed])

    def zfs_receive(self, *words):
        return self._receive_from(self, words)

    def _receive_from(self, sender, words):
        flags, target = words[0], words[-1]
        if flags == "-A":
            self.stored[target].token = "-"
            return None
        name, snapshot, base, is_resumed = json.loads(self._stdin)
        source = name.partition("@")[0]
        if base is None:
            assert target not in self.stored
            self.stored[target] = Stored(is_encrypted=sender.stored[source].is_encrypted)
        copy = self.stored[target]
        copy.properties |= {k: v for k, v in settings(words).items() if k != "encryption"}
        guids = [guid for _, guid, _ in copy.snapshots]
        assert "u" in flags, "it would be mounted"
        if copy.token != "-" and not is_resumed:
            return Result(1, err="destination contains partially-complete state")
        if base and base not in (guids if "F" in flags else guids[-1:]):
            return Result(1, err="most recent snapshot does not match incremental source")
        kept = copy.snapshots[: guids.index(base) + 1] if base else []
        return self._arrive(sender, source, target, kept, [tuple(snapshot)])

    def mbuffer(self, *_):
        return self._stdin.decode()

    def ssh(self, *words):
        return self.far.serve(words, self._stdin)
