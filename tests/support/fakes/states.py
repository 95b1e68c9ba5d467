"""What two pretend computers must have in common if the same was done on both."""

import copy

from tests.support.fakes.computer import KERNEL

SECRET = "tangerine dream 47"
STORAGE_PACKAGES = ("cryptsetup", "cryptsetup-initramfs", "keyutils", "mdadm")
_BOOT_FILES = (
    *("etc/fstab", "etc/crypttab", "etc/mdadm/mdadm.conf", "etc/dpkg/dpkg.cfg.d/zinstall"),
    "etc/systemd/system/zinstall-swap-array.service",
    f"boot/initrd.img-{KERNEL}",
)


def boots_from(computer, disk):
    """Whether the firmware finds a loader there: by an entry, as a removable disk, and by BIOS."""
    name = disk["name"]
    return (
        disk["children"][1]["partuuid"] in computer.firmware_entries
        and computer.on_efi("EFI/debian/grubx64.efi", name).exists()
        and computer.on_efi("EFI/BOOT/BOOTX64.EFI", name).exists()
        and computer.host.path(name).read_bytes().startswith(b"GRUB")
    )


def boot_files(computer):
    paths = {name: computer.copy_of(name) for name in _BOOT_FILES}
    return {name: path.read_text() for name, path in paths.items() if path.exists()}


def storage_state(computer):
    """Without the pools' GUIDs, which are drawn anew when an empty pool is made again."""

    def row(device):
        uuid = None if device.get("fstype") == "zfs_member" else device.get("uuid")
        return device | {"uuid": uuid, "children": [*map(row, device.get("children", ()))]}

    state = {
        "disks": [*map(row, computer.disks)],
        "volumes": {
            guid: (v["passphrases"], row(v["inside"])) for guid, v in computer.volumes.items()
        },
        "pools": {name: vars(pool) | {"guid": None} for name, pool in computer.pools.items()},
        "files": boot_files(computer),
        "bootable": [
            d["name"] for d in computer.disks if d["children"] and boots_from(computer, d)
        ],
        "firmware": computer.firmware_entries,
        "units": computer.running,
    }
    return copy.deepcopy(state)
