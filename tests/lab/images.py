"""Bootable disk images of the flavours, cached by their recipe."""

import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from tests.lab import base, flavours, host
from tests.lab.guest import OVMF_VARIABLES, Disk, Guest

MIB = 1024 * 1024


def image_folder(flavour):
    """The folder that holds `disk.qcow2` and `variables.fd`, built first if need be."""
    sources = [Path(module.__file__) for module in (base, flavours, sys.modules[__name__])]
    sources += sorted(flavours.FILES.glob("*.sh"))
    final = host.cache_path(flavour.name, [path.read_bytes() for path in sources])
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
        tree = base.base_tree()
        for outdated in host.CACHE.glob(f"{flavour.name}-*"):
            host.run("rm", "-rf", "--one-file-system", outdated)
        with host.building(final) as folder:
            _build(flavour, tree, folder)
    return final


def _build(flavour, base_tree, folder):
    tree, raw = folder / "tree", folder / "disk.raw"
    flavours.build_tree(flavour, base_tree, tree)
    root_id = _write_disk(flavour, tree, raw)
    host.run("qemu-img", "convert", "-O", "qcow2", raw, folder / "disk.qcow2")
    shutil.copy(OVMF_VARIABLES, folder / "variables.fd")
    kernel = flavours.kernel_version(tree)
    direct_boot = [
        *(
            "-kernel",
            tree / f"boot/vmlinuz-{kernel}",
            "-initrd",
            tree / f"boot/initrd.img-{kernel}",
        ),
        *("-append", f"root=UUID={root_id} console=ttyS0 quiet mitigations=off"),
    ]
    variables = folder / "variables.fd" if flavour.uefi else None
    with Guest(folder, [Disk(folder / "disk.qcow2", "OLD")], variables, direct_boot) as guest:
        guest.login()
        guest.run((flavours.FILES / "first-boot.sh").read_text())
        guest.power_off()
    host.run("rm", "-rf", "--one-file-system", tree, raw, folder / "share")


def _write_disk(flavour, tree, raw):
    sizes = {"firmware": 128 if flavour.uefi else 1, "root": 4096}
    if flavour.separate_home:
        sizes["home"] = 1024
    if flavour.swap_partition:
        sizes["swap"] = 256
    types = {"firmware": "ef00" if flavour.uefi else "ef02", "swap": "8200"}
    with raw.open("wb") as file:
        file.truncate((sum(sizes.values()) + 2) * MIB)
    starts, position = {}, 1
    for number, (name, size) in enumerate(sizes.items(), 1):
        starts[name], position = position, position + size
        new = f"--new={number}:{starts[name]}M:+{size}M"
        kind = f"--typecode={number}:{types.get(name, '8300')}"
        host.run("sgdisk", new, kind, f"--change-name={number}:{name}", raw)

    ids = {"root": uuid.uuid4(), "home": uuid.uuid4()}
    fstab = ["# The owner's own comment", f"UUID={ids['root']} / ext4 errors=remount-ro 0 1"]
    contents = {"root": tree}
    if flavour.uefi:
        (tree / "boot/efi").mkdir(exist_ok=True)
        offset, blocks = f"--offset={starts['firmware'] * 2048}", sizes["firmware"] * 1024
        host.run("mkfs.vfat", "-F", "32", "-s", "1", "-i", "0A1B2C3D", offset, raw, blocks)
        fstab.append("UUID=0A1B-2C3D /boot/efi vfat umask=0077 0 1")
    if flavour.separate_home:
        contents["home"] = (tree / "home").rename(tree.with_name("home"))
        (tree / "home").mkdir()
        fstab.append(f"UUID={ids['home']} /home ext4 nosuid 0 2")
    (tree / "etc/fstab").write_text("\n".join(fstab) + "\n")
    for name, folder in contents.items():
        options = ("-U", ids[name], "-d", folder, "-E", f"offset={starts[name] * MIB}")
        host.run("mke2fs", "-q", "-F", "-t", "ext4", *options, raw, f"{sizes[name]}M")
    if flavour.separate_home:
        shutil.rmtree(contents["home"])
    return ids["root"]


if __name__ == "__main__":
    known = {f.name: f for f in vars(flavours).values() if isinstance(f, flavours.Flavour)}
    for wanted in sys.argv[1:]:
        print(image_folder(known[wanted]))
