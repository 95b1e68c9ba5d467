"""A pretend machine with its own rpool, and another machine's disk plugged in."""

import json
import re
import shutil

from tests.support.fakes.computer import Crash, FakeHost, write_files
from zinstall.system.runner import Result, Runner

PASSPHRASE = "the owner's words"
GUIDS = {"rpool": "11", "bpool": "22"}
DATASETS = {
    "rpool": ("/", "off"),
    "rpool/ROOT/debian": ("/", "noauto"),
    "rpool/home": ("/home", "on"),
    "bpool": ("/boot", "off"),
    "bpool/BOOT/debian": ("/boot", "on"),
}
OWN_HOST_ID, OWNERS_HOST_ID = 1, 2


class Bystander(Runner):
    def __init__(self, root):
        super().__init__()
        self.host, self.history, self.crash_at = FakeHost(self, root), [], None
        self.datasets = dict(DATASETS)
        # Who has each pool open, as its labels say. None once it is exported.
        self.stamps = dict.fromkeys(GUIDS, OWNERS_HOST_ID)
        self.writes, self.damaged, self.has_clone = 0, set(), False
        self.lacks_log, self.frozen = False, set()
        # Each pool's part of `zpool import`, from its state on, and the files in some datasets.
        self.reports, self.files = dict.fromkeys(GUIDS, "ONLINE"), {}
        # Oldest first, each with its clones and its number of holds.
        self.snapshots = {}
        # Those with a key of their own, each with the passphrase that it still waits for.
        self.locked_volumes = {}
        write_files(root, {"sys/module/zfs/version": "2.3", "run/udev/data/b8:16": ""})
        write_files(root, {"sys/module/spl/parameters/spl_hostid": str(OWN_HOST_ID)})
        self._boots = 0
        self.reboot()

    def reboot(self):
        self._boots += 1
        self.imported, self.mounts, self.has_key, self.dead = {}, {}, False, False
        self.frozen.clear()
        shutil.rmtree(self.host.path("/run/zinstall"), ignore_errors=True)
        write_files(self.host.root, {"proc/sys/kernel/random/boot_id": str(self._boots)})
        self.publish()

    def publish(self):
        for state in self.host.root.glob("proc/spl/kstat/zfs/*/state"):
            state.unlink()
        table = (f"1 0 0:9 / {place} rw - zfs {source} rw" for place, source in self.mounts.items())
        states = {f"proc/spl/kstat/zfs/{n}/state": "ONLINE" for n in ("rpool", *self.imported)}
        write_files(self.host.root, {"proc/self/mountinfo": "\n".join(table), **states})

    async def _execute(self, command, stdin, on_output, routine):
        self.dead |= len(self.history) == self.crash_at
        if self.dead:
            self.crash_at = None
            raise Crash
        self.history.append(command.argv)
        name, *words = command.argv
        if name in ("zfs", "zpool"):
            name = f"{name}_{words.pop(0).replace('-', '_')}"
        self._stdin = stdin
        outcome = getattr(self, name)(*words)
        self.publish()
        return outcome if isinstance(outcome, Result) else Result(0, outcome or "")

    def udevadm(self, *_):
        pass

    def blockdev(self, option, device):
        (self.frozen.add if option == "--setro" else self.frozen.discard)(device)

    def lsblk(self, *_):
        members = [
            {"name": f"/dev/sdb{n}", "type": "part", "fstype": "zfs_member", "uuid": guid}
            for n, guid in enumerate(GUIDS.values())
        ]
        disk = {"name": "/dev/sdb", "type": "disk", "size": 9, "maj:min": "8:16"}
        disks = [disk | {"children": members}]
        text = json.dumps(disks).replace("sdb", "sdc") if self.has_clone else "[]"
        return json.dumps({"blockdevices": disks + json.loads(text)})

    def zdb(self, _option, device):
        pool = list(GUIDS)[int(device[-1])]
        stamp, name = self.stamps[pool], "'(none)'" if pool == "rpool" else "'attic'"
        label = {"state": int(stamp is None), "txg": 9, "hostid": stamp or 0, "hostname": name}
        label["guid"] = f"7{GUIDS[pool]}"
        return "".join(f"    {key}: {value}\n" for key, value in label.items())

    def zpool_import(self, *words):
        if not words:
            return "".join(
                f"  pool: {name}\n    id: {guid}\n state: {self.reports[name]}\n"
                for name, guid in GUIDS.items()
            )
        assert {"-N", "-R"} <= set(words)
        name = next(name for name, guid in GUIDS.items() if guid in words)
        alias = words[-1] if "-t" in words else name
        assert alias not in ("rpool", *self.imported)
        if self.stamps[name] not in (None, OWN_HOST_ID) and "-f" not in words:
            return Result(1, err="pool was previously in use from another system.")
        if name == "rpool" and self.lacks_log and "-m" not in words:
            hint = "The devices below are missing or corrupted, use '-m' to import the pool anyway:"
            return Result(1, hint, "one or more devices is currently unavailable")
        if "insufficient replicas" in self.reports[name]:
            advice = "\tDestroy and re-create the pool from\n\ta backup source.\n"
            return Result(1, advice, f"cannot import '{name}': I/O error\n")
        if "-n" in words:
            return f"Would be able to return {name} to its state as of noon."
        if name in self.damaged and "-F" not in words:
            return Result(1, err=f"cannot import '{name}': I/O error")
        is_writable = "readonly=on" not in words
        self.imported[alias] = name, words[words.index("-R") + 1], is_writable
        if is_writable:
            assert not self.frozen
            self.stamps[name], self.writes = OWN_HOST_ID, self.writes + 1
        return None

    def zpool_export(self, alias):
        assert not [source for source in self.mounts.values() if source.startswith(alias)]
        name, _, is_writable = self.imported.pop(alias)
        self.has_key &= name != "rpool"
        if is_writable:
            self.stamps[name] = None

    def zpool_status(self, alias):
        lacks_log = self.lacks_log and self.imported[alias][0] == "rpool"
        state, log = ("DEGRADED", "\tlogs\n\t  4711  UNAVAIL\n") if lacks_log else ("ONLINE", "")
        return f"  pool: {alias}\n state: {state}\nconfig:\n\t{alias}  {state}\n{log}"

    def zpool_list(self, *words):
        return words[-1]

    def zpool_get(self, *words):
        name, altroot, is_writable = self.imported.get(words[-1], (None, "-", True))
        values = {"guid": GUIDS.get(name, "99"), "altroot": altroot, "bootfs": "-"}
        return (values | {"readonly": "off" if is_writable else "on"})[words[-2]]

    def zfs_list(self, *words):
        if "snapshot" in words:
            return self._snapshot_rows(words[words.index("-o") + 1])
        rows = []
        for alias in words[words.index("-r") + 1 :]:
            name, altroot, _ = self.imported[alias]
            key = (alias, "available" if self.has_key else "unavailable", "passphrase", "prompt")
            rows += [
                (alias + dataset[len(name) :], re.sub("^/", f"{altroot}/", place).rstrip("/"))
                + (canmount,)
                + (key if name == "rpool" else ("-", "-", "none", "none"))
                + ("-",)
                for dataset, (place, canmount) in self.datasets.items()
                if dataset.startswith(name)
            ]
        if "volume" in words[words.index("-t") + 1]:
            locked = ("unavailable", "passphrase", "prompt", "-")
            rows += [(volume, "-", "-", volume, *locked) for volume in self.locked_volumes]
        return "\n".join(map("\t".join, rows))

    def _snapshot_rows(self, columns):
        return "".join(
            f"{name}\t{number if 'creation' in columns else clones_and_holds}\n"
            for number, (name, clones_and_holds) in enumerate(self.snapshots.items())
        )

    def zfs_get(self, *_):
        return "0"

    def zfs_diff(self, *_):
        pass

    def zfs_load_key(self, *words):
        if self._stdin != f"{self.locked_volumes.get(words[-1], PASSPHRASE)}\n".encode():
            return Result(255)
        self.has_key |= self.locked_volumes.pop(words[-1], None) is None
        return None

    def mount(self, *words):
        source, place = words[-2:]
        assert place not in self.mounts
        if not self.has_key:
            return Result(1, err="encryption key not loaded")
        self.mounts[place] = source
        write_files(self.host.path(place), self.files.get(source, {}))
        return None

    def umount(self, _recursive, top):
        for name in self.files.get(self.mounts[top], ()):
            self.host.path(f"{top}/{name}").unlink()
        self.mounts = {p: s for p, s in self.mounts.items() if not f"{p}/".startswith(f"{top}/")}
