"""The hardware that a flavour runs on: disks to plug in, and firmware that remembers."""

import contextlib
import dataclasses
import itertools
import shutil

from tests.lab import host
from tests.lab.guest import Disk, EmulatorStalled, Guest, blank_variables
from tests.lab.network import Network
from tests.lab.trees import FAST_KERNEL

RESCUE_ARGUMENT = "rescuer.argument=dropped"


def direct_boot(plain, arguments=""):
    """QEMU's options for starting a plain image, which has no boot loader."""
    root = (plain / "root-id").read_text()
    line = f"root=UUID={root} ro console=ttyS0,115200 quiet {FAST_KERNEL} {arguments}"
    return ["-kernel", plain / "vmlinuz", "-initrd", plain / "initrd.img", "-append", line]


class Computer:
    def __init__(self, folder, flavour):
        self.folder, self.flavour, self.guest = folder, flavour, None
        self.variables = self._blank_variables("variables.fd") if flavour.uefi else None
        self.network = Network() if flavour.unlocks_over_ssh else None
        self.built_in_disks = []
        self._numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _blank_variables(self, name):
        return shutil.copy(blank_variables(self.flavour.secure_boot), self.folder / name)

    def forget_firmware(self):
        """As a new motherboard would."""
        self.stop()
        self._blank_variables(self.variables.name)

    def disk(self, serial):
        return Disk(self.folder / f"{serial.lower()}.qcow2", serial)

    def blank_disk(self, serial, size, bus="virtio", sector_size=512):
        disk = dataclasses.replace(self.disk(serial), bus=bus, sector_size=sector_size)
        host.run("qemu-img", "create", "-q", "-f", "qcow2", disk.path, size)
        return disk

    def enlarge(self, disk, size):
        host.run("qemu-img", "resize", "-q", disk.path, size)

    def overlay(self, image, serial):
        return _backed_by(image, self.disk(serial))

    def throwaway(self, disk):
        """The same disk, except that what is written to it does not reach the original."""
        path = disk.path.with_stem(f"{disk.path.stem}-{next(self._numbers)}")
        return _backed_by(disk.path, dataclasses.replace(disk, path=path))

    def start(self, *disks, first=None, fresh_firmware=False, extra=()):
        """Switch on with these disks. BIOS starts `first`, which defaults to the first of them."""
        self.stop()
        variables = self.variables
        if variables and fresh_firmware:
            variables = self._blank_variables("fresh-variables.fd")
        # A kernel that QEMU loads itself takes the first place in the boot order, as a stick does.
        is_taken = "-kernel" in extra or any("bootindex=0" in str(word) for word in extra)
        first = None if is_taken else first or disks[0]
        extra = [*extra, *(self.network.options if self.network else ())]
        if self.flavour.secure_boot:
            extra += self._file_server()
        disks = [*disks, *self.built_in_disks]
        self.guest = Guest(self.folder, disks, variables, extra, first, self.flavour.secure_boot)
        return self.guest

    def _file_server(self):
        """What that flavour's fstab mounts as a network file system."""
        (self.folder / "served").mkdir(exist_ok=True)
        (self.folder / "served/remote").write_text("on the server\n")
        return ["-virtfs", f"local,path={self.folder}/served,mount_tag=server,security_model=none"]

    def boot(self, *disks, passphrase=None, **options):
        with contextlib.suppress(EmulatorStalled):
            return self.start(*disks, **options).login(passphrase)
        return self.start(*disks, **options).login(passphrase)

    def boot_rescue(self, plain, *disks):
        """Like a live medium, it remembers nothing from its last boot."""
        self.stop()
        medium = self.overlay(plain / "disk.qcow2", "RESCUE")
        return self.boot(medium, *disks, extra=direct_boot(plain, RESCUE_ARGUMENT))

    def stop(self):
        if self.guest:
            self.guest.cut_power()
        self.guest = None


def _backed_by(image, disk):
    host.run("qemu-img", "create", "-q", "-f", "qcow2", "-b", image, "-F", "qcow2", disk.path)
    return disk
