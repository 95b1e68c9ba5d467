"""A pretend computer in a folder, for fast tests of the real nodes. rsync is the real one.

It proves the order and repeatability of the steps. Whether ZFS and GRUB agree is for the guests.
"""

import itertools
import json
import shutil
from dataclasses import dataclass

from tests.fakes.programs import Programs
from zinstall.model.paths import TARGET_EFI, TARGET_ROOT
from zinstall.system.host import Host
from zinstall.system.runner import Result, Runner

GIB = 1024**3
KERNEL = "6.12.1-amd64"
SERVICES = ("ssh.service", "cron.service", "ledger.service")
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


class Crash(BaseException):
    """The worker is gone. Nothing that it tries from here on has any effect."""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


@dataclass(frozen=True)
class FakeHost(Host):
    def has_program(self, name):
        return name != "smartctl"


class Computer(Runner):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.root = folder, folder / "root"
        # A mount is a rename of one of these into place.
        self.source, self.pool_files, self.efi_files = (
            folder / name for name in ("source", "pool", "efi")
        )
        write_files(self.source, SYSTEM_FILES)
        write_files(self.root, SYSTEM_FILES | LIVE_FILES)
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
        self.guids = itertools.count(1000)
        self.on_command = lambda words: None
        self._programs, self._boots = Programs(self), itertools.count()
        self.reboot()

    def kill_worker(self):
        """Its mounts go with its namespace. Imported pools stay."""
        self.dead = False
        for place in reversed(list(self.mounts)):
            self.unmount(place)
        self.publish()

    def reboot(self):
        for pool in self.pools.values():
            pool.imported = False
        self.running = set(SERVICES)
        write_files(self.root, {"proc/sys/kernel/random/boot_id": f"boot-{next(self._boots)}"})
        self.kill_worker()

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
        table = ["1 0 254:1 / / rw - ext4 /dev/vda1 rw", "2 1 0:2 / /run rw - tmpfs tmpfs rw"]
        table += [
            f"3 1 0:9 / {place} rw - zfs {source} rw"
            for place, (source, _) in self.mounts.items()
            if place.startswith(TARGET_ROOT)
        ]
        shutil.rmtree(self.root / "proc/spl", ignore_errors=True)
        states = {
            f"proc/spl/kstat/zfs/{name}/state": "ONLINE"
            for name, pool in self.pools.items()
            if pool.imported
        }
        write_files(self.root, {"proc/self/mountinfo": "\n".join(table), **states})

    def listing(self):
        root = {
            "name": "/dev/vda1",
            "type": "part",
            "size": 8 * GIB,
            "maj:min": "254:1",
            "fstype": "ext4",
            "uuid": "old-root",
            "mountpoints": ["/"],
        }
        old = {
            "name": "/dev/vda",
            "type": "disk",
            "size": 9 * GIB,
            "maj:min": "254:0",
            "serial": "OLD",
            "children": [root],
        }
        return json.dumps({"blockdevices": [old, *filter(None, [self.target])]})

    def copy_of(self, name):
        return (
            self.host.path(TARGET_ROOT) if TARGET_ROOT in self.mounts else self.pool_files
        ) / name

    def on_efi(self, name):
        return (self.host.path(TARGET_EFI) if TARGET_EFI in self.mounts else self.efi_files) / name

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
        outcome = self._programs.run(command.argv, stdin)
        self.publish()
        return outcome if isinstance(outcome, Result) else Result(0, outcome or "")
