"""A pretend computer in a folder, for fast tests of the real nodes. rsync is the real one.

It proves the order and repeatability of the steps. Whether ZFS and GRUB agree is for the guests.
"""

import copy
import itertools
import json
import shutil
import subprocess
from dataclasses import dataclass
from types import SimpleNamespace

from tests.support.fakes.programs import PACKAGES, Programs
from zinstall.model.paths import RUNTIME_FOLDER, STATE_FOLDER, TARGET_ROOT
from zinstall.system.host import Host
from zinstall.system.runner import ENVIRONMENT, Result, Runner

GIB = 1024**3
KERNEL = "6.12.1-amd64"
SERVICES = ("ssh.service", "cron.service", "ledger.service")
BOOT_TOOLS = (
    "grub-install update-grub grub-fstest debconf-set-selections systemctl update-initramfs "
    "unmkinitramfs"
).split()
SYSTEM_FILES = {
    "etc/os-release": (
        'ID=debian\nVERSION_ID="13"\nVERSION_CODENAME=trixie\nPRETTY_NAME="Debian 13"\n'
    ),
    "etc/fstab": "# mine\nUUID=old-root / ext4 defaults 0 1\n",
    "etc/hostid": "abcd",
    "etc/default/grub": 'GRUB_CMDLINE_LINUX="resume=/dev/vda9"\n',
    "etc/apt/sources.list": "deb http://mirror.invalid/debian trixie main contrib\n",
    f"boot/vmlinuz-{KERNEL}": "kernel",
    f"lib/modules/{KERNEL}/modules.dep": "updates/dkms/zfs.ko.xz: updates/dkms/spl.ko.xz\n",
    "usr/lib/systemd/system-generators/zfs-mount-generator": "",
    "usr/bin/efibootmgr": "",
    "usr/share/initramfs-tools/hooks/zfs": "",
    "usr/lib/dracut/modules.d/90zfs/module-setup.sh": "",
    **{f"usr/bin/{name}": "" for name in BOOT_TOOLS},
    "usr/lib/grub/x86_64-efi/zfs.mod": "",
    "usr/lib/grub/i386-pc/zfs.mod": "",
    "etc/grub.d/10_linux": "#!/bin/sh\n",
    "sbin/init": "",
    "var/lib/dpkg/status": "",
    "home/owner/thesis.txt": "the only copy\n",
    "home/owner/scratch/junk": "junk\n",
}
LIVE_FILES = {
    "proc/sys/kernel/osrelease": KERNEL,
    "run/systemd/system/.keep": "",
    "run/udev/data/b254:0": "",
    "run/udev/data/b254:16": "",
    "sys/module/zfs/version": "2.3",
    "sys/firmware/efi/efivars/.keep": "",
    "dev/vda": "\0" * 512,
    "dev/vdb": "\0" * 512,
}

_HARDWARE = ("target", "spares", "pools", "volumes", "arrays", "firmware_entries", "packages")


class Crash(BaseException):
    """The worker is gone. Nothing that it tries from here on has any effect."""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        if content.startswith("#!"):
            (folder / name).chmod(0o755)


def start_without_forking(words, _in, _out, _err):
    """In place of sh, whose fork of the large test process costs more than the rsync it starts."""
    streams = {"stdin": _in, "stdout": _out, "stderr": _err}
    process = subprocess.Popen(words, env=ENVIRONMENT, start_new_session=True, **streams)
    return SimpleNamespace(pid=process.pid, process=process)


@dataclass(frozen=True)
class FakeHost(Host):
    def has_program(self, name):
        return name != "smartctl"


class Computer(Runner):
    old_filesystem = "ext4"

    def __init__(self, folder):
        super().__init__()
        self.folder, self.root = folder, folder / "root"
        # A mount is a rename of one of these into place.
        self.source, self.pool_files, self.efi_files = (
            folder / name for name in ("source", "pool", "efi")
        )
        write_files(self.source, SYSTEM_FILES)
        # Hard links are rsync's job, so each first pass starts one, where a test can step in.
        (self.source / "usr/bin/gunzip").touch()
        (self.source / "usr/bin/uncompress").hardlink_to(self.source / "usr/bin/gunzip")
        write_files(self.root, SYSTEM_FILES | LIVE_FILES)
        for system in (self.source, self.root):
            (system / "boot/grub").mkdir()
        self.host = FakeHost(self, self.root)
        self.target = {
            "name": "/dev/vdb",
            "type": "disk",
            "size": 16 * GIB,
            "maj:min": "254:16",
            "serial": "NEW",
            "model": "Fast [disk]",
            "children": [],
        }
        self.pools, self.mounts, self.firmware_entries, self.history = {}, {}, [], []
        self.spares, self.packages, self.module_info = [], list(PACKAGES), ""
        # LUKS volumes by their partition's GUID, and md arrays by their UUID.
        self.volumes, self.arrays = {}, {}
        self.other_mounts, self._published = [], {}
        self.removable_option = "--force-extra-removable"
        self.guids = itertools.count(1000)
        self.on_command = lambda words: None
        self.ask_worker_to_stop = self.on_shutdown = lambda: None
        self._programs, self._boots = Programs(self), itertools.count()
        self.reboot()

    @property
    def disks(self):
        """All that are attached, other than the old system's."""
        return [disk for disk in (self.target, *self.spares) if disk]

    def add_disk(self, name, **fields):
        minor = 16 * (ord(name[-1]) - ord("a"))
        disk = {"name": name, "type": "disk", "size": 16 * GIB, "maj:min": f"254:{minor}"}
        self.spares.append(disk | {"serial": name[-3:].upper(), "children": []} | fields)
        write_files(self.root, {name[1:]: "\0" * 512, f"run/udev/data/b254:{minor}": ""})
        return self.spares[-1]

    def unplug(self, disk):
        self.target = None if disk is self.target else self.target
        self.spares = [spare for spare in self.spares if spare is not disk]
        for partition in disk["children"]:
            self.host.path(partition["name"]).unlink()

    def become(self, other):
        """Take on another's disks and files, which is quicker than converting again."""
        self.clone(other.folder, self.folder)
        vars(self).update(copy.deepcopy({name: getattr(other, name) for name in _HARDWARE}))
        self.guids = itertools.count(2000)  # beyond those of its pools
        self._published = {}

    def kill_worker(self):
        """Its mounts go with its namespace. Imported pools stay."""
        self.dead = False
        for place in reversed(list(self.mounts)):
            self.unmount(place)
        self.publish()

    def reboot(self):
        for pool in self.pools.values():
            pool.imported = False
        self.running, self.is_converted = set(SERVICES), False
        self.is_stopping = self.is_read_only = False
        shutil.rmtree(self.host.path(f"{RUNTIME_FOLDER}/state"), ignore_errors=True)
        self._programs.restart_devices()
        write_files(self.root, {"proc/sys/kernel/random/boot_id": f"boot-{next(self._boots)}"})
        self.kill_worker()

    def shut_down(self):
        """As far as the worker's turn. `on_shutdown` is what the services do on their way out."""
        self.is_stopping, self.running = True, set()
        self.on_shutdown()
        self.ask_worker_to_stop()

    def boot_converted(self):
        """Start the new system, whose files take the place of the old one's the first time."""
        self.reboot()
        if self.pool_files.exists():
            shutil.rmtree(self.host.path(STATE_FOLDER))
            shutil.copytree(self.pool_files, self.root, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(self.pool_files)
        self.is_converted = True
        self._programs.start_from_pools(KERNEL)
        self.publish()

    def mount(self, source, place, files=None):
        if files:
            shutil.rmtree(self.host.path(place), ignore_errors=True)
            files.rename(self.host.path(place))
        self.mounts[place] = source, files

    def unmount(self, place):
        _, files = self.mounts.pop(place)
        if files:
            self.host.path(place).rename(files)

    def publish(self):
        """Show the state where the kernel would."""
        old = f"254:1 / / rw - {self.old_filesystem} /dev/vda1"
        new = "0:8 / / rw - zfs rpool/ROOT/debian"
        table = [
            f"1 0 {new if self.is_converted else old} {'ro' if self.is_read_only else 'rw'}",
            "2 1 0:2 / /run rw - tmpfs tmpfs rw",
            *self.other_mounts,
        ]
        table += [
            f"3 1 0:9 / {place} rw - zfs {source} rw"
            for place, (source, _) in self.mounts.items()
            if place.startswith(TARGET_ROOT)
        ]
        files = {
            f"proc/spl/kstat/zfs/{name}/state": "ONLINE"
            for name, pool in self.pools.items()
            if pool.imported
        } | {"proc/self/mountinfo": "\n".join(table)}
        if files != self._published:
            shutil.rmtree(self.root / "proc/spl", ignore_errors=True)
            write_files(self.root, files)
            self._published = files

    def listing(self):
        root = {
            "name": "/dev/vda1",
            "type": "part",
            "size": 8 * GIB,
            "maj:min": "254:1",
            "fstype": "ext4",
            "uuid": "old-root",
            "mountpoints": [] if self.is_converted else ["/"],
        }
        old = {
            "name": "/dev/vda",
            "type": "disk",
            "size": 9 * GIB,
            "maj:min": "254:0",
            "serial": "OLD",
            "children": [root],
        }
        return json.dumps({"blockdevices": [old, *self.disks]})

    @property
    def old_files(self):
        """Wherever they are mounted just now."""
        places = (place for place, (_, files) in self.mounts.items() if files == self.source)
        return next(map(self.host.path, places), self.source)

    def copy_of(self, name):
        if self.is_converted:
            return self.root / name
        return (
            self.host.path(TARGET_ROOT) if TARGET_ROOT in self.mounts else self.pool_files
        ) / name

    def efi_of(self, disk):
        """Where the files of a disk's EFI partition are while it is not mounted."""
        return self.efi_files if disk == "/dev/vdb" else self.folder / f"efi-{disk[-3:]}"

    def files_on(self, partition):
        return self.efi_of(partition["name"][:-1])

    def on_efi(self, name, disk="/dev/vdb"):
        own = self.efi_of(disk)
        places = (place for place, (_, files) in self.mounts.items() if files == own)
        return next(map(self.host.path, places), own) / name

    def clone(self, source, target):
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target, symlinks=True)

    def count(self, *words):
        return sum(all(word in command for word in words) for command in self.history)

    async def _execute(self, command, stdin, on_output, routine):
        if self.dead:
            raise Crash
        if (forced := self.on_command(command.argv)) is not None:
            return forced
        self.history.append(command.argv)
        if command.argv[0] == "rsync":
            return await super()._execute(command, stdin, on_output, routine)
        outcome = self._programs.run(command, stdin)
        self.publish()
        return outcome if isinstance(outcome, Result) else Result(0, outcome or "")

    async def _execute_together(self, commands):
        results = [Result(0)]
        for each in commands:
            results.append(await self._execute(each, results[-1].out.encode(), None, False))
        complaints = "".join(result.err for result in results)
        return [Result(result.status, err=complaints) for result in results[1:]]
