"""A flavour on plain ext4, which the host can write without a guest or a mount."""

import shutil
import uuid

from tests.lab import base, host, trees

MIB = 1024 * 1024


def build(flavour, folder):
    """The disk has no boot loader, so its kernel and initramfs are left beside it."""
    tree, raw = folder / "tree", folder / "disk.raw"
    trees.build_tree(flavour, base.base_tree(flavour.suite), tree)
    (folder / "root-id").write_text(str(_write_disk(flavour, tree, raw)))
    host.run("qemu-img", "convert", "-O", "qcow2", raw, folder / "disk.qcow2")
    kernel = base.kernel_version(tree)
    for name in ("vmlinuz", "initrd.img"):
        shutil.copyfile(tree / f"boot/{name}-{kernel}", folder / name)
    if flavour.unlocks_over_ssh:
        shutil.copyfile(tree / "root/unlock-key", folder / "unlock-key")
    host.run("rm", "-rf", "--one-file-system", tree, raw)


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
