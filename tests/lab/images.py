"""Bootable disk images of the flavours, built in stages that are each cached by their recipe."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab import base, flavours, host, plain, repository, trees, trimming
from tests.lab.computer import Computer, direct_boot
from tests.lab.flavours import FILES, RESCUE, SOURCE_PASSPHRASE


def image_folder(flavour):
    """Holds a qcow2 file for each of the flavour's serials, and `variables.fd` under UEFI."""
    return _cached(flavour, "ready", _first_boot)


def plain_folder(flavour):
    return _cached(flavour.files, "plain", plain.build)


def _code_of(module):
    """Without its comments and layout, which change no image."""
    return ast.unparse(ast.parse(Path(module.__file__).read_text()))


def _recipe(flavour, stage):
    builders = [base, plain, repository, trees, *[trimming] * flavour.trimmed]
    recipe = [flavour, *(_code_of(module) for module in builders)]
    recipe += [flavour.script("furnish"), flavour.script("initramfs")]
    if stage != "plain":
        recipe += [flavour.files] * (flavour.files is not flavour)
        recipe.append(flavour.script("layout" if flavour.layout else "boot-loader"))
    if stage == "ready":
        recipe.append(flavour.script("first-boot"))
    return recipe


def _cached(flavour, stage, build):
    final = host.cache_path(f"{flavour.name}.{stage}", _recipe(flavour, stage))
    if final.exists() and shutil.which("qemu-system-x86_64"):
        return final
    if os.geteuid() != 0:
        keep = "--preserve-env=ZINSTALL_LAB,ZINSTALL_LAB_MIRROR"
        subprocess.run(
            ["sudo", keep, sys.executable, "-B", "-m", "tests.lab.images", flavour.name], check=True
        )
        return final
    host.install_packages()
    if not final.exists():
        for outdated in host.CACHE.glob(f"{flavour.name}.{stage}-*"):
            host.run("rm", "-rf", "--one-file-system", outdated)
        with host.building(final) as folder:
            build(flavour, folder)
    return final


def _lay_out(flavour, folder):
    """The host has no device mapper, so the rescue system fills the flavour's blank disks."""
    with Computer(folder, RESCUE) as computer:
        disks = [computer.blank_disk(serial, size) for serial, size in flavour.layout]
        files = computer.overlay(plain_folder(flavour) / "disk.qcow2", "PLAIN")
        guest = computer.boot_rescue(plain_folder(RESCUE), files, *disks)
        (guest.share / "passphrase").write_text(SOURCE_PASSPHRASE)
        guest.run(flavour.script("layout"))
        guest.power_off()


def _first_boot(flavour, folder):
    origin = plain_folder(flavour)
    with Computer(folder, flavour) as computer:
        disks = [computer.disk(serial) for serial in flavour.serials]
        if flavour.layout:
            laid_out = _cached(flavour, "laid-out", _lay_out)
            for disk in disks:
                shutil.copy(laid_out / disk.path.name, disk.path)
            guest = computer.start(*disks)
            if flavour.unlocks_over_ssh:
                key = shutil.copy(origin / "unlock-key", folder)
                computer.network.unlock(guest, key, SOURCE_PASSPHRASE)
            guest.login(flavour.passphrase)
        else:
            shutil.copy(origin / "disk.qcow2", disks[0].path)
            guest = computer.boot(*disks, extra=direct_boot(origin))
            guest.run((FILES / "boot-loader.sh").read_text())
        guest.run(flavour.script("first-boot"))
        guest.power_off()


if __name__ == "__main__":
    known = {f.name: f for f in vars(flavours).values() if isinstance(f, flavours.Flavour)}
    for wanted in map(known.__getitem__, sys.argv[1:]):
        print(plain_folder(wanted) if wanted is RESCUE else image_folder(wanted))
