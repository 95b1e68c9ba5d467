"""A converted system with boot environments, whose datasets and snapshots hold real files."""

import itertools
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from steps.boot.pool_files import IMPORT_UNIT
from steps.common.system_record import RECORD
from tests.support.fakes.bystander import GUIDS, Bystander
from tests.support.fakes.computer import KERNEL, write_files
from tests.support.fakes.programs import settings
from tests.support.machines import debian, plan_for
from tests.support.piloting import system_of
from zinstall.control.environments import EnvironmentControl
from zinstall.control.runs import RunControl
from zinstall.engine.formats import encode
from zinstall.model.environments import Start
from zinstall.model.paths import lineage
from zinstall.planner.environments import places
from zinstall.system.runner import Result
from zinstall.system.tree import Tree

ROOTS, BOOTS = "rpool/ROOT", "bpool/BOOT"
LIBRARY = "/lib/x86_64-linux-gnu/libzfs.so.6"
MOUNTS = {
    "/": f"{ROOTS}/debian",
    "/boot": f"{BOOTS}/debian",
    "/boot/grub": "bpool/grub",
    "/home": "rpool/home",
    "/var/lib/zinstall": "rpool/zinstall-state",
}
_KERNELS_OWN = ("/proc", "/run", "/sys")
_NUMBERS = (
    "used written usedbychildren usedbydataset usedbysnapshots referenced guid creation".split()
)


@dataclass
class Stored:
    """A dataset or a snapshot."""

    order: int
    files: Path
    properties: dict
    origin: str = "-"
    holds: set = field(default_factory=set)


def packages(**versions):
    """As dpkg's database."""
    return "".join(
        f"Package: {name}\nStatus: install ok installed\nVersion: {version}\nArchitecture: all\n\n"
        for name, version in versions.items()
    )


def _at_home(name):
    return name.removeprefix("recovered-")


class Environments(Bystander):
    def __init__(self, folder):
        self.folder, self.stored, self._order = folder, {}, itertools.count(1)
        self.boots, self.features = MOUNTS["/"], {"lz4_compress": "active", "novel": "disabled"}
        self.failing, self._writable = None, set()
        super().__init__(folder / "root")
        self.tree = Tree(self.host.root)
        self.control = EnvironmentControl(RunControl(self.host))
        for name, place in {"rpool": "/", ROOTS: "none", "bpool": "/boot", BOOTS: "none"}.items():
            self.add(name, mountpoint=place, canmount="off")
        for place, name in MOUNTS.items():
            self.add(name, mountpoint=place, canmount="noauto" if "OOT/" in name else "on")
        self.mounts, self._writable = dict(MOUNTS), set(MOUNTS)
        self._install()
        self.publish()

    def _install(self):
        record = system_of(plan_for(debian(), upkeep={"boot_environments": True}))
        record = record.but(pool_guids=GUIDS)
        self.write(
            {
                RECORD: encode(record).decode(),
                places.START: places.start_text(Start(start="debian")),
                places.ENTRY: "linux",
                places.MENU: "",
                places.BEFORE_APT: "",
                LIBRARY: "lz4_compress\0",
                f"/boot/vmlinuz-{KERNEL}": "kernel",
                f"/lib/modules/{KERNEL}/modules.dep": "",
                f"/etc/systemd/system/{IMPORT_UNIT}": record.boot_guid,
                "/etc/os-release": "ID=debian\n",
                "/etc/fstab": f"# {record.layout.disks[0].partition('efi').guid}\n",
                "/var/lib/dpkg/status": packages(bash="5.2"),
                "/home/owner/thesis.txt": "first draft",
            }
        )

    def write(self, files):
        write_files(self.host.root, {path[1:]: text for path, text in files.items()})

    def add(self, name, origin="-", files=None, **properties):
        assert name not in self.stored, f"{name} exists"
        order = next(self._order)
        self.stored[name] = Stored(order, self.folder / f"files-{order}", properties, origin)
        self.stored[name].files.mkdir()
        if files:
            self._copy(files, self.stored[name].files)

    def below(self, parent):
        return [name[len(parent) + 1 :] for name in self.stored if name.startswith(f"{parent}/")]

    @property
    def start(self):
        grub = self._files_of("bpool/grub")
        return places.parse_start((grub / Path(places.START).name).read_text())

    def arm(self, **start):
        self.write({places.START: places.start_text(self.start.but(**start))})

    def shut_down(self):
        for place in sorted(self.mounts, reverse=True):
            self._unmount(place)
        self.reboot()

    def boot(self, name=None):
        """What GRUB would start, or the environment that is chosen in its menu."""
        name = name or self.start.start
        self.shut_down()
        for place, source in MOUNTS.items():
            self._mount(source.replace("debian", name), place, writable=True)
        self.publish()

    def publish(self):
        super().publish()
        numbers = {place: number for number, place in enumerate(self.mounts, 2)}

        def parent(place):
            return max((numbers.get(p, 1) for p in ("/", *lineage(place)) if p != place), default=1)

        table = (
            f"{numbers[place]} {parent(place)} 0:9 / {place} rw - zfs {source} rw"
            for place, source in self.mounts.items()
        )
        write_files(self.host.root, {"proc/self/mountinfo": "\n".join(table)})

    def _files_of(self, name):
        live = (p for p, source in self.mounts.items() if _at_home(source) == name)
        place = next((place for place in live if place in self._writable), None)
        return self.host.path(place) if place else self.stored[name].files

    def _copy(self, source, target):
        """Without what is mounted on it."""
        others = {self.host.path(place) for place in (*self.mounts, *_KERNELS_OWN)} - {source}
        shutil.copytree(
            source,
            target,
            symlinks=True,
            dirs_exist_ok=True,
            ignore=lambda folder, names: names if Path(folder) in others else (),
        )

    def _mount(self, source, place, writable):
        self._copy(self._files_of(_at_home(source)), self.host.path(place))
        self.mounts[place] = source
        (self._writable.add if writable else self._writable.discard)(place)

    def _unmount(self, place):
        if place in self._writable:
            files = self.stored[_at_home(self.mounts[place])].files
            shutil.rmtree(files)
            self._copy(self.host.path(place), files)
        del self.mounts[place]
        for path in self.host.path(place).iterdir():
            if path not in map(self.host.path, _KERNELS_OWN):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def mount(self, *words):
        source, place = words[-2:]
        if "--bind" in words:
            return self._mount(self.mounts[source.rstrip("/") or "/"], place, writable=False)
        return self._mount(source, place, "ro" not in ",".join(words).split(","))

    def umount(self, _recursive, top):
        for place in sorted(self.mounts, reverse=True):
            if f"{place}/".startswith(f"{top}/"):
                self._unmount(place)

    async def _execute(self, command, stdin, on_output, routine):
        if self.failing and set(self.failing) <= set(command.argv):
            return Result(1, err="out of space")
        if command.argv[0] in ("cp", "mv", "rm", "dpkg-query"):
            done = subprocess.run(command.argv, capture_output=True, text=True, check=False)
            return Result(done.returncode, done.stdout, done.stderr)
        if command.argv[0].startswith("/"):  # the scripts, which have tests of their own
            self.history.append(command.argv)
            return Result(0)
        return await super()._execute(command, stdin, on_output, routine)

    def _here(self, name):
        is_renamed = name.startswith("rpool") and "recovered-rpool" in self.imported
        return f"recovered-{name}" if is_renamed else name

    def _clones(self, snapshot):
        return [name for name, found in self.stored.items() if found.origin == snapshot]

    def _family(self, top):
        top = _at_home(top)
        return [n for n in self.stored if n == top or n.startswith((f"{top}/", f"{top}@"))]

    def _value(self, name, column):
        found = self.stored[name]
        facts = dict.fromkeys(_NUMBERS, found.order) | {
            "name": self._here(name),
            "origin": self._here(found.origin),
            "userrefs": len(found.holds) if "@" in name else "-",
            "clones": ",".join(map(self._here, self._clones(name))) if "@" in name else "-",
        }
        inherited = self.stored[name.partition("@")[0]].properties
        return str((inherited | found.properties | facts).get(column, "-"))

    def zfs_list(self, *words):
        columns, kinds = (words[words.index(option) + 1] for option in ("-o", "-t"))
        if "mountpoint" in columns:
            self.datasets = {
                name: (found.properties["mountpoint"], found.properties["canmount"])
                for name, found in self.stored.items()
                if "@" not in name
            }
            return super().zfs_list(*words)
        tops = words[words.index("-r") + 1 :] if "-r" in words else words[-1:]
        names = sorted(
            (name for top in tops for name in self._family(top)), key=lambda n: self.stored[n].order
        )
        return "".join(
            "\t".join(self._value(name, column) for column in columns.split(",")) + "\n"
            for name in names
            if kinds == "all" or ("snapshot" if "@" in name else "filesystem") in kinds
        )

    def zfs_get(self, *words):
        if "all" not in words:
            return self._value(_at_home(words[-1]), words[-2])
        altroot = self.imported.get(words[-1].partition("/")[0], ("", ""))[1]
        return "".join(
            f"{self._here(name)}\t{key}\t{altroot * (key == 'mountpoint')}{value}\n"
            for name in self._family(words[-1])
            for key, value in self.stored[name].properties.items()
            if "@" not in name
        )

    def zfs_set(self, *words):
        self.stored[_at_home(words[-1])].properties |= settings(words[:-1])

    def zfs_inherit(self, key, name):
        self.stored[name].properties.pop(key, None)

    def zfs_snapshot(self, *words):
        name = _at_home(words[-1])
        self.add(name, files=self._files_of(name.partition("@")[0]), **settings(words))

    def zfs_clone(self, *words):
        origin, name = map(_at_home, words[-2:])
        assert "canmount=noauto" in words, "it would be mounted at once"
        self.add(name, origin, self.stored[origin].files, **settings(words))

    def zfs_holds(self, _option, name):
        return "".join(f"{name}\t{tag}\tnoon\n" for tag in self.stored[name].holds)

    def zfs_hold(self, tag, name):
        assert tag not in self.stored[name].holds
        self.stored[name].holds.add(tag)

    def zfs_release(self, tag, name):
        self.stored[name].holds.remove(tag)

    def zfs_promote(self, name):
        origin = self.stored[name].origin
        former, last = origin.partition("@")[0], self.stored[origin].order
        moved = {
            old: old.replace(former, name, 1)
            for old, found in self.stored.items()
            if old.startswith(f"{former}@") and found.order <= last
        }
        self.stored = {moved.get(old, old): found for old, found in self.stored.items()}
        self.stored[name].origin, self.stored[former].origin = self.stored[former].origin, origin
        for found in self.stored.values():
            found.origin = moved.get(found.origin, found.origin)

    def zfs_destroy(self, *words):
        going = self._family(words[-1])
        assert "-R" not in words
        assert "-r" in words or len(going) == 1
        if any(self._clones(n) or self.stored[n].holds or n in self.mounts.values() for n in going):
            return Result(1, err="dataset is busy")
        self.stored = {name: found for name, found in self.stored.items() if name not in going}
        return None

    def zpool_sync(self, _pool):
        pass

    def zpool_get(self, *words):
        if "all" in words:
            return "".join(f"feature@{name}\t{state}\n" for name, state in self.features.items())
        if words[-2] == "bootfs" and "rpool" in words[-1]:
            return self._here(self.boots)
        return super().zpool_get(*words)

    def zpool_set(self, setting, _pool):
        self.boots = _at_home(settings([setting])["bootfs"])
        assert self.boots in self.stored


def ignore(_):
    pass


async def roll_back(machine, name, once=False):
    rollback = await machine.control.weigh(name, once)
    await machine.control.roll_back(rollback, ignore)
    return rollback


async def upgraded(machine):
    """With the snapshot `good` from before a new kernel, new packages and more work."""
    machine.write({"/etc/issue": "good"})
    await machine.control.take("good")
    machine.write(
        {
            "/etc/issue": "broken",
            "/boot/vmlinuz-7.0.1-amd64": "kernel",
            "/lib/modules/7.0.1-amd64/modules.dep": "",
            "/var/lib/dpkg/status": packages(bash="5.3", vim="9"),
            "/home/owner/thesis.txt": "second draft",
        }
    )
    return machine
