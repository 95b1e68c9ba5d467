"""The programs of the pretend computer. They refuse what the real ones would refuse."""

import re
import shutil
from dataclasses import dataclass, field

from zinstall.model.paths import TARGET_ROOT
from zinstall.system.runner import Result

WITHOUT_EFFECT = (
    "udevadm fsck.vfat modprobe sync blockdev debconf-set-selections grub-fstest rm loginctl "
    "systemd-inhibit modinfo"
).split()
PACKAGES = (
    "zfsutils-linux zfs-initramfs grub2-common grub-efi-amd64-bin grub-pc-bin initramfs-tools "
    "efibootmgr"
).split()


@dataclass
class Pool:
    guid: str
    passphrase: bytes | None
    datasets: dict = field(default_factory=dict)
    snapshots: set = field(default_factory=set)
    properties: dict = field(default_factory=dict)
    imported: bool = True
    unlocked: bool = True


def settings(words):
    return dict(word.split("=", 1) for word in words if "=" in word)


class Programs:
    def __init__(self, computer):
        self.computer, self._stdin = computer, b""

    def run(self, argv, stdin):
        self._stdin, (name, *words) = stdin, argv
        if name in ("zfs", "zpool"):
            name = f"{name}_{words.pop(0)}"
        return None if name in WITHOUT_EFFECT else getattr(self, re.sub("[-.]", "_", name))(*words)

    def _partition(self, path):
        children = self.computer.target["children"] if self.computer.target else []
        return next(
            (
                c
                for c in children
                if path in (c["name"], f"/dev/disk/by-partuuid/{c.get('partuuid')}")
            ),
            {},
        )

    def _pool(self, name):
        pool = self.computer.pools[re.split("[/@]", name)[0]]
        assert pool.imported, f"{name} is not imported"
        return pool

    def _write(self, name, content):
        path = self.computer.copy_of(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    def lsblk(self, *_):
        return self.computer.listing()

    def dpkg_query(self, *_):
        return "".join(f"installed {name} 2.12\n" for name in PACKAGES)

    def blkid(self, *words):
        found = self._partition(words[-1])
        return f"TYPE={found['fstype']}\nUUID={found['uuid']}" if found.get("fstype") else Result(2)

    def wipefs(self, _all, *devices):
        assert not any(pool.imported for pool in self.computer.pools.values())
        for found in map(self._partition, devices):
            self.computer.pools.pop(found.get("label"), None)
            found.update(fstype=None, uuid=None, label=None)

    def sgdisk(self, *words):
        target = self.computer.target
        assert words[-1] == target["name"]
        if "--zap-all" in words:
            target["children"] = []
        for option, number, value in re.findall(r"--([\w-]+)=(\d):(\S+)", " ".join(words)):
            if option == "new":
                target["children"].append({"name": f"{target['name']}{number}", "type": "part"})
            target["children"][int(number) - 1][
                {"partition-guid": "partuuid", "change-name": "partlabel"}.get(option, option)
            ] = value
            if option == "partition-guid":
                link = self.computer.host.path(f"/dev/disk/by-partuuid/{value}")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.touch()

    def mkfs_vfat(self, *words):
        self._partition(words[-1]).update(fstype="vfat", uuid=f"{words[-2][:4]}-{words[-2][4:]}")
        shutil.rmtree(self.computer.efi_files, ignore_errors=True)
        self.computer.efi_files.mkdir()

    def dd(self, *_):
        self.computer.host.path(self.computer.target["name"]).write_bytes(bytes(512))

    def mount(self, *words):
        computer, (source, place) = self.computer, words[-2:]
        files = (
            computer.source if source == "/" else computer.efi_files if "vfat" in words else None
        )
        computer.mount(source, place, files)

    def umount(self, _recursive, top):
        for place in reversed([p for p in self.computer.mounts if f"{p}/".startswith(f"{top}/")]):
            self.computer.unmount(place)
        if top == f"{TARGET_ROOT}/run":
            shutil.rmtree(self.computer.host.path(top))

    def systemctl(self, verb, *words):
        running, units = self.computer.running, [word for word in words if not word.startswith("-")]
        if verb == "list-units":
            return "\n".join(running)
        if verb == "show":
            return "\n\n".join(f"Id={unit}" for unit in units)
        if verb == "is-active":
            return Result(0 if units[0] in running else 3)
        if verb == "enable":
            wants = self.computer.copy_of("etc/systemd/system/zfs-import.target.wants")
            wants.mkdir()
            return (wants / units[0]).symlink_to(f"/etc/systemd/system/{units[0]}")
        return running.update(units) if verb == "start" else running.difference_update(units)

    def zpool_version(self):
        return "zfs-2.3"

    def zpool_sync(self, name):
        self._pool(name)

    def zpool_create(self, *words):
        name, computer = words[-2], self.computer
        assert name not in computer.pools, "the pool would be made a second time"
        passphrase = self._stdin if "encryption=on" in words else None
        pool = computer.pools[name] = Pool(str(next(computer.guids)), passphrase, {name: "none"})
        self._partition(words[-1]).update(fstype="zfs_member", uuid=pool.guid, label=name)
        computer.pool_files.mkdir(exist_ok=True)

    def zpool_import(self, *words):
        pool = next(pool for pool in self.computer.pools.values() if pool.guid == words[-1])
        assert not pool.imported
        pool.imported, pool.unlocked = True, pool.passphrase is None

    def zpool_export(self, name):
        assert TARGET_ROOT not in self.computer.mounts
        self._pool(name).imported = False

    def zpool_list(self, *words):
        return words[-1]

    def zpool_status(self, flag, name):
        member = next(c for c in self.computer.target["children"] if c.get("label") == name)
        shown = "77" if flag == "-g" else f"/dev/disk/by-partuuid/{member['partuuid']}"
        return f"\tNAME STATE\n\t{name} ONLINE\n\t  {shown} ONLINE\n"

    def zpool_get(self, *words):
        return {"guid": self._pool(words[-1]).guid, "altroot": TARGET_ROOT}[words[-2]]

    def zpool_set(self, setting, name):
        self._pool(name).properties |= settings([setting])

    def zfs_get(self, *words):
        pool = self._pool(words[-1])
        if words[-2] == "keystatus" and pool.passphrase:
            return "available" if pool.unlocked else "unavailable"
        return pool.properties.get(words[-2], "-")

    def zfs_inherit(self, key, name):
        del self._pool(name).properties[key]

    def zfs_load_key(self, name):
        pool = self._pool(name)
        pool.unlocked = self._stdin == pool.passphrase
        return Result(0 if pool.unlocked else 255)

    def zfs_create(self, *words):
        name, pool = words[-1], self._pool(words[-1])
        assert pool.unlocked
        assert name not in pool.datasets
        assert name.rpartition("/")[0] in pool.datasets
        pool.datasets[name] = settings(words).get("mountpoint", "/" + name.partition("/")[2])

    def zfs_list(self, *words):
        pools = [self._pool(name) for name in words[words.index("-r") + 1 :]]
        if "snapshot" in words:
            return "\n".join(
                f"{name}@{tag}" for p in pools for name in p.datasets for tag in p.snapshots
            )
        with_places = any("mountpoint" in word for word in words)
        rows = (item for pool in pools for item in pool.datasets.items())
        return "\n".join(
            f"{name}\t{TARGET_ROOT}{place.rstrip('/')}" if with_places else name
            for name, place in rows
        )

    def zfs_mount(self, name):
        computer, pool = self.computer, self._pool(name)
        assert pool.unlocked
        place = (TARGET_ROOT + pool.datasets[name]).rstrip("/")
        computer.mount(name, place, computer.pool_files if place == TARGET_ROOT else None)
        computer.host.path(place).mkdir(parents=True, exist_ok=True)

    def zfs_snapshot(self, _recursive, name):
        tag, pool = name.partition("@")[2], self._pool(name)
        assert tag not in pool.snapshots
        pool.snapshots.add(tag)
        self.computer.clone(self.computer.copy_of(""), self.computer.folder / f"@{tag}")

    def zfs_destroy(self, _recursive, name):
        self._pool(name).snapshots.remove(name.partition("@")[2])

    def zfs_rollback(self, name):
        assert "install" not in self._pool(name).snapshots, "a later snapshot exists"
        self.computer.clone(self.computer.folder / "@copied", self.computer.copy_of(""))

    def update_initramfs(self, *words):
        self._write(f"boot/initrd.img-{words[-1]}", self.computer.copy_of("etc/hostid").read_text())

    def unmkinitramfs(self, image, folder):
        for name in (
            "sbin/zpool",
            "sbin/zfs",
            "sbin/mount.zfs",
            "scripts/zfs",
            "zfs.ko.xz",
            "etc/hostid",
        ):
            self._write(f"{folder[1:]}/{name}", self.computer.copy_of(image[1:]).read_text())

    def update_grub(self):
        root = re.search(
            r'root=ZFS=[^\s"]+',
            self.computer.copy_of("etc/default/grub.d/zz-zinstall.cfg").read_text(),
        )[0]
        kernel = next(self.computer.copy_of("boot").glob("vmlinuz-*")).name.removeprefix("vmlinuz-")
        lines = (
            "### BEGIN /etc/grub.d/10_linux ###",
            f"search --fs-uuid {int(self._pool('bpool').guid):016x}",
            f"linux /BOOT/debian@/vmlinuz-{kernel} {root}",
            f"initrd /BOOT/debian@/initrd.img-{kernel}",
            "### END",
        )
        self._write("boot/grub/grub.cfg", "\n".join(lines))

    def grub_install(self, target, *words):
        if target == "--target=i386-pc":
            self.computer.host.path(words[0]).write_bytes(b"GRUB".ljust(512))
            return
        for name in ("EFI/debian/grubx64.efi", "EFI/BOOT/BOOTX64.EFI"):
            self.computer.on_efi(name).parent.mkdir(parents=True, exist_ok=True)
            self.computer.on_efi(name).touch()

    def efibootmgr(self, *words):
        entries = self.computer.firmware_entries
        if "--create-only" in words:
            entries.append(self.computer.target["children"][1]["partuuid"])
        if "--delete-bootnum" in words:
            entries.pop()
        return "".join(
            f"Boot000{n}* ZFS\tHD(2,GPT,{guid},0x1000)\n" for n, guid in enumerate(entries, 7)
        )
