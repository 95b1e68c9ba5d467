"""A computer on the lab's bench: a flavour's old disks, a blank one, and zinstall on the share."""

import io
import shutil
import zipfile
from pathlib import Path

from tests.lab import host
from tests.lab.computer import Computer, direct_boot
from tests.lab.flavours import FILES, RESCUE
from tests.lab.guest import UNPACKED
from tests.lab.images import image_folder, plain_folder

ZIPAPP = Path(__file__).parents[2] / "dist/zinstall.pyz"
SCENARIOS = ZIPAPP.parents[1] / "build/scenarios"


def build_id():
    return zipfile.Path(ZIPAPP, "build-id").read_text()


def unpacked_zipapp():
    """A disk with what the zipapp would leave in /dev/shm. zinstall overlooks any squashfs disk."""
    final = SCENARIOS.with_name(f"unpacked-{build_id()}")
    if not final.exists():
        host.run("rm", "-rf", *final.parent.glob("unpacked-*"))
        with host.building(final) as folder:
            files, raw = folder / "files" / build_id(), folder / "disk.raw"
            library = io.BytesIO(zipfile.Path(ZIPAPP, "library.zip").read_bytes())
            zipfile.ZipFile(library).extractall(files)
            shutil.copy(ZIPAPP, files / "original")
            options = ("-quiet", "-no-progress", "-all-root", "-root-mode", "700")
            host.run("mksquashfs", files.parent, raw, *options, "-noI", "-noD", "-noF")
            host.run("qemu-img", "convert", "-O", "qcow2", raw, folder / "disk.qcow2")
            host.run("rm", "-r", files.parent, raw)
    return final / "disk.qcow2"


class Bench(Computer):
    def __init__(self, folder, flavour, bus="virtio", size="8G", unpacked=True):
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
        if unpacked:
            self.built_in_disks = [self.overlay(unpacked_zipapp(), UNPACKED)]

    def leave(self):
        """With what the guest wrote last on its disks, for whoever looks into a failure."""
        if self.guest:
            self.guest.flush()
        self.stop()

    def boot_source(self, *disks):
        """The old system on its one disk, where its GRUB is not what is tested."""
        kernel = direct_boot(plain_folder(self.flavour), "owner.argument=kept")
        return self.boot(*disks, extra=kernel)

    def rescue(self, *disks):
        return self.boot_rescue(plain_folder(RESCUE), *disks)

    def boot_unlocking_over_ssh(self, *disks, passphrase):
        guest = self.start(*disks)
        self.network.unlock(guest, self._image / "unlock-key", passphrase)
        return guest.login()
