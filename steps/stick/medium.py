"""The image itself: one ISO 9660 filesystem that starts from a stick or a CD, on any firmware."""

import shutil
import time
from pathlib import Path

import assets
from steps.stick import recipe
from steps.stick.workshop import Debian

LABEL = "ZINSTALL"
_MEDIUM, _EFI, _IMAGE = "/medium", "/efi", "/image.iso"
_BIOS = "/usr/lib/grub/i386-pc"
_BIOS_MODULES = "biosdisk iso9660 part_msdos normal search linux test".split()
_LOADERS = {
    "bootx64.efi": "/usr/lib/shim/shimx64.efi.signed",
    "mmx64.efi": "/usr/lib/shim/mmx64.efi.signed",
    "grubx64.efi": "/usr/lib/grub/x86_64-efi-signed/gcdx64.efi.signed",
}
_EFI_KIBIBYTES = 6 * 1024


async def add_packages(workshop: Debian) -> None:
    """With all that they need, as if nothing were installed."""
    folder = workshop.tree.make_folder(f"{_MEDIUM}/packages")
    (folder / "partial").mkdir()
    places = ("Dir::State::status=/dev/null", f"Dir::Cache::Archives={_MEDIUM}/packages")
    for group in recipe.FOR_CONVERSIONS:
        await workshop.run(
            *("apt-get", "install", "--yes", "--download-only", "--no-install-recommends"),
            *(word for place in places for word in ("-o", place)),
            *group,
        )
    workshop.remove(("partial", "lock"), f"{_MEDIUM}/packages")
    for package in folder.glob("*%*"):  # apt would take the escape in the name for a URL's.
        package.rename(package.with_name(package.name.replace("%3a", ".")))
    for kind, name in (("packages", "Packages"), ("release", "Release")):
        index = await workshop.run(
            "env", f"--chdir={_MEDIUM}/packages", "apt-ftparchive", kind, "."
        )
        (folder / name).write_text(index)


async def add_system(workshop: Debian, system: Debian, kernel: str) -> None:
    medium = workshop.tree.make_folder(_MEDIUM)
    for name in ("vmlinuz", "initrd.img"):
        system.tree.path(f"/boot/{name}-{kernel}").replace(medium / name)
    await workshop.run(
        *("mksquashfs", f"/{system.folder.name}", f"{_MEDIUM}/system.squashfs", "-noappend"),
        *("-comp", "xz", "-Xbcj", "x86", "-b", "1M", "-quiet", "-no-progress", "-mem", "256M"),
    )


async def assemble(workshop: Debian) -> Path:
    tree, now = workshop.tree, time.gmtime()
    # Such a filesystem's UUID is the time at which it was made.
    uuid = time.strftime("%Y-%m-%d-%H-%M-%S-00", now)
    for root in (_MEDIUM, _EFI):
        tree.write(f"{root}/boot/grub/grub.cfg", assets.render("stick/grub.cfg", uuid=uuid))
    tree.write(f"{_MEDIUM}/.disk/info", "zinstall's rescue system\n")  # Signed GRUB looks for it.
    for name, origin in _LOADERS.items():
        shutil.copy(tree.path(origin), tree.make_folder(f"{_EFI}/EFI/boot") / name)
    tree.remove("/efi.img")
    await workshop.run("mkfs.vfat", "-C", "/efi.img", _EFI_KIBIBYTES)
    await workshop.run("mcopy", "-s", "-i", "/efi.img", f"{_EFI}/EFI", f"{_EFI}/boot", "::")
    await workshop.run(
        *("grub-mkimage", "--format=i386-pc-eltorito", "--prefix=/boot/grub"),
        *(f"--output={_MEDIUM}/boot/grub/bios.img", *_BIOS_MODULES),
    )
    await workshop.run(
        *("xorriso", "-as", "mkisofs", "-quiet", "-r", "-V", LABEL, "-o", _IMAGE),
        *(f"--modification-date={uuid.replace('-', '')}", "-partition_offset", "16"),
        *("--grub2-mbr", f"{_BIOS}/boot_hybrid.img", "--mbr-force-bootable"),
        *("-append_partition", "2", "0xef", "/efi.img", "-iso_mbr_part_type", "0x83"),
        *("-b", "boot/grub/bios.img", "-no-emul-boot", "-boot-load-size", "4"),
        *("-boot-info-table", "--grub2-boot-info", "-eltorito-alt-boot"),
        *("-e", "--interval:appended_partition_2:all::", "-no-emul-boot", _MEDIUM),
    )
    return tree.path(_IMAGE)
