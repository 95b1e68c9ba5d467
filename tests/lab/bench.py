"""A computer on the lab's bench: a flavour's old disks, a blank one, and zinstall on the share."""

import shutil
from pathlib import Path

from tests.lab.computer import Computer
from tests.lab.flavours import FILES, RESCUE
from tests.lab.images import image_folder, plain_folder

ZIPAPP = Path(__file__).parents[2] / "dist/zinstall.pyz"
SCENARIOS = ZIPAPP.parents[1] / "build/scenarios"


class Bench(Computer):
    def __init__(self, folder, flavour, bus="virtio", size="8G"):
        self._image = image_folder(flavour)  # First, since it installs the firmware.
        super().__init__(folder, flavour)
        self.old_disks = [
            self.overlay(self._image / f"{serial.lower()}.qcow2", serial)
            for serial in flavour.serials
        ]
        self.old = self.old_disks[0]
        self.new = self.blank_disk("NEW", size, bus)
        if flavour.uefi:
            shutil.copy(self._image / "variables.fd", self.variables)
        (folder / "share/bin").mkdir(parents=True)
        shutil.copy(ZIPAPP, folder / "share/bin/zinstall")
        shutil.copy(FILES / "manifest.py", folder / "share/bin/manifest")
        (folder / "share/bin/manifest").chmod(0o755)

    def leave(self):
        """With what the guest wrote last on its disks, for whoever looks into a failure."""
        if self.guest:
            self.guest.flush()
        self.stop()

    def rescue(self, *disks):
        return self.boot_rescue(plain_folder(RESCUE), *disks)

    def boot_unlocking_over_ssh(self, *disks, passphrase):
        guest = self.start(*disks)
        self.network.unlock(guest, self._image / "unlock-key", passphrase)
        return guest.login()
