"""A pretend computer with one disk, whose partition table is a real one in a sparse file."""

import fcntl
import functools
import json
import os
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.disk_images import MIB, Image, tool
from tests.support.fakes.computer import GIB, Computer, write_files
from tests.support.fakes.programs import Programs, member_guid, settings
from zinstall.system import efi

DISK, SIZE = "/dev/vda", 32 * GIB
OLD_ROOT = "0123abcd-0000-4000-8000-000000000001"
OLD_EFI, ROOT, THEIRS = 2, 1, 3
_GLOBAL = "8be4df61-93ca-11d2-aa0d-00e098032b8c"
_folder = tempfile.TemporaryDirectory(prefix="zinstall-test-")


@functools.cache
def _partitioned():
    """The EFI partition, 16 GiB of root, 6 GiB of somebody's files, and 9.5 GiB of nothing."""
    image = Image(Path(_folder.name) / "disk")
    image.path.touch()
    os.truncate(image.path, SIZE)
    sizes = {OLD_EFI: "511M", ROOT: "16G", THEIRS: "6G"}
    tool("sgdisk", *(f"--new={n}:0:+{size}" for n, size in sizes.items()), "-t2:ef00", image.path)
    return image


class SharedDiskPrograms(Programs):
    def _is_busy(self, device):
        return bool(device.get("mountpoints")) or super()._is_busy(device)

    def partx(self, verb, _option, number, _disk):
        computer, number = self.computer, int(number)
        with computer.image.path.open("rb") as disk, pytest.raises(BlockingIOError):
            fcntl.flock(disk, fcntl.LOCK_SH | fcntl.LOCK_NB)  # as udev would, before it probes
        known = computer.partition(number)
        assert bool(known) == (verb != "--add")
        if verb == "--delete":
            assert not self._is_busy(known), f"{known['name']} is in use"
            computer.target["children"].remove(known)
            computer.host.path(f"/dev/disk/by-partuuid/{known['partuuid']}").unlink()
        else:
            computer.read_partition(number)

    def btrfs(self, noun, verb, *words):
        computer = self.computer
        if verb == "resize":
            room = computer.partition(ROOT)["size"]
            size = room if words[0] == "max" else int(words[0].removeprefix("1:")[:-1]) * 1024
            assert size <= room
            computer.filesystem_size = size
        return f"devid 1 size {computer.filesystem_size} used 1" * (verb == "show")

    def dd(self, *words):
        source, target = (self._device(settings(words)[key]) for key in ("if", "of"))
        assert source["label"] == "bpool"
        assert not self._is_busy(target)

    def blkdiscard(self, *words):
        device, stretch = self._device(words[-1]), settings(words)
        if stretch:
            assert device is self.computer.target or not self._is_busy(device)
            start = device.get("start", 0) + int(stretch["--offset"])
            self.computer.zeroed.append((start, start + int(stretch["--length"])))

    def efibootmgr(self, *words):
        if "--delete-bootnum" in words and int(words[-1], 16) < 7:
            return self.computer.old_entry(words[-1]).unlink()
        return super().efibootmgr(*words)

    def zpool_scrub(self, name):
        self._pool(name).properties["scrubbed"] = "yes"

    def complaint_about(self, name):
        pool = self._pool(name)
        is_scrubbed = "scrubbed" in pool.properties and not pool.looks_left
        return "  scan: scrub repaired 0B in 00:00:01 with 0 errors on Mon\n" * is_scrubbed

    def zpool_online(self, _expand, name, guid):
        (path,) = (path for path in self._pool(name).members if member_guid(path) == guid)
        self._pool(name).properties["size"] = str(self._device(path)["size"])

    def zpool_get(self, *words):
        return self._pool(words[-1]).properties.get(words[-2]) or super().zpool_get(*words)


class SharedDiskComputer(Computer):
    """Its root is on btrfs, which shrinks while it is mounted."""

    old_filesystem = "btrfs"

    def __init__(self, folder):
        super().__init__(folder)
        self._programs, self.zeroed, self.filesystem_size = SharedDiskPrograms(self), [], 16 * GIB
        self.image = _partitioned().copy(self.host.path(DISK))
        table = {"pttype": "gpt", "ptuuid": str(uuid.UUID(bytes_le=self.image.read(1)[56:72]))}
        self.target |= {"name": DISK, "size": SIZE, "maj:min": "254:0", **table}
        self.read_partition(OLD_EFI).update(fstype="vfat", uuid="0DD0-0EF1")
        self.read_partition(ROOT).update(fstype="btrfs", uuid=OLD_ROOT, mountpoints=["/"])
        self.read_partition(THEIRS).update(fstype="xfs", uuid="theirs")
        self.add_loader("0001", "EFI/debian/grubx64.efi")
        stub = {"EFI/debian/grub.cfg": f"search.fs_uuid {OLD_ROOT} root"}
        write_files(self.files_on(self.partition(OLD_EFI)), stub)
        for system in (self.source, self.root):
            write_files(system, {"etc/fstab": f"UUID={OLD_ROOT} / btrfs defaults 0 1\n"})

    def add_loader(self, number, name):
        """On the old EFI partition, with an entry in the firmware."""
        partition, path = self.partition(OLD_EFI), f"/{name}\0".replace("/", "\\")
        write_files(self.files_on(partition), {name: "loader"})
        disk_node = uuid.UUID(partition["partuuid"]).bytes_le + b"\2\2"
        file_node = b"\4\4\0\0" + path.encode("utf-16-le")
        self.old_entry(number).write_bytes(b"\7\0\0\0" + disk_node + file_node)

    def old_entry(self, number):
        return self.host.path(f"{efi.VARIABLES}/Boot{number}-{_GLOBAL}")

    def partition(self, number):
        """As the kernel knows it."""
        return next((c for c in self.target["children"] if c["name"] == f"{DISK}{number}"), None)

    def read_partition(self, number):
        row, listed = self.image.primary_entries()[number], self.image.as_linux_lists_it()[number]
        if (known := self.partition(number)) is None:
            known = {"name": f"{DISK}{number}", "type": "part", "maj:min": f"254:{number}"}
            self.target["children"].append(known)
            self.host.path(known["name"]).touch()
            link = self.host.path(f"/dev/disk/by-partuuid/{listed.guid}")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"../../vda{number}")
        assert known.setdefault("start", listed.start) == listed.start
        assert number != ROOT or listed.size >= self.filesystem_size, "that cuts off its end"
        known.update(size=listed.size, partuuid=listed.guid)
        known["parttype"] = str(uuid.UUID(bytes_le=row[:16]))
        known["partlabel"] = row[56:].decode("utf-16-le").rstrip("\0")
        facts = {
            f"dev/block/254:{number}/partition": number,
            f"dev/block/254:{number}/start": listed.start // 512,
            f"class/block/vda{number}/size": listed.size // 512,
        }
        write_files(self.root / "sys", {name: str(value) for name, value in facts.items()})
        return known

    def table(self):
        """Each partition's start and size in MiB, which the disk and the kernel agree on."""
        listed = self.image.as_linux_lists_it()
        known = {int(c["name"][len(DISK) :]): c for c in self.target["children"]}
        assert listed == {n: (c["start"], c["size"], c["partuuid"]) for n, c in known.items()}
        return {number: (at.start // MIB, at.size // MIB) for number, at in listed.items()}

    def enlarge(self, size):
        os.truncate(self.image.path, size)
        self.target["size"] = size

    def files_on(self, partition):
        return self.folder / f"efi-{partition['partuuid']}"

    def listing(self):
        return json.dumps({"blockdevices": self.disks})

    def boot_converted(self):
        if root := self.partition(ROOT):
            root["mountpoints"] = []
        super().boot_converted()
