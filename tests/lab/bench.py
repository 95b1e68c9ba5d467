"""A computer on the lab's bench: the old disk, a blank one, and firmware that remembers."""

import shutil
from pathlib import Path

from tests.lab import host
from tests.lab.guest import OVMF_VARIABLES, Disk, Guest
from tests.lab.images import image_folder

ZIPAPP = Path(__file__).parents[2] / "dist/zinstall.pyz"


class Bench:
    def __init__(self, folder, flavour, bus="virtio", size="8G"):
        self.folder, self.guest = folder, None
        image = image_folder(flavour)
        self.old = Disk(folder / "old.qcow2", "OLD")
        backing = ("-b", image / "disk.qcow2", "-F", "qcow2")
        host.run("qemu-img", "create", "-q", "-f", "qcow2", *backing, self.old.path)
        self.new = self.blank_disk("NEW", size, bus)
        self.variables = None
        if flavour.uefi:
            self.variables = shutil.copy(image / "variables.fd", folder)
        (folder / "share/bin").mkdir(parents=True)
        shutil.copy(ZIPAPP, folder / "share/bin/zinstall")
        shutil.copy(Path(__file__).parent / "files/manifest.py", folder / "share/bin/manifest")
        (folder / "share/bin/manifest").chmod(0o755)

    def blank_disk(self, serial, size, bus="virtio"):
        disk = Disk(self.folder / f"{serial.lower()}.qcow2", serial, bus)
        host.run("qemu-img", "create", "-q", "-f", "qcow2", disk.path, size)
        return disk

    def start(self, *disks, first=None, fresh_firmware=False):
        """Switch on with these disks. BIOS starts `first`, which defaults to the first of them."""
        self.stop()
        variables = self.variables
        if variables and fresh_firmware:
            variables = shutil.copy(OVMF_VARIABLES, self.folder / "fresh-variables.fd")
        self.guest = Guest(self.folder, disks, variables, first=first or disks[0])
        return self.guest

    def boot(self, *disks, passphrase=None, **options):
        return self.start(*disks, **options).login(passphrase)

    def stop(self):
        if self.guest:
            self.guest.cut_power()
        self.guest = None
