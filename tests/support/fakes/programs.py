"""The programs of the pretend computer. They refuse what the real ones would refuse."""

import itertools
import json
import re
import shutil
import uuid
import zlib
from dataclasses import dataclass, field

from tests.support.fakes.devices import SWAP_UNIT, Devices
from zinstall.model.paths import TARGET_ROOT
from zinstall.system import efi
from zinstall.system.runner import Result

WITHOUT_EFFECT = (
    "udevadm fsck.vfat modprobe sync blockdev debconf-set-selections grub-fstest loginctl "
    "systemd-inhibit sh apt-get apt-cache zdb journalctl plymouth swapoff busctl"
).split()
PACKAGES = (
    "zfsutils-linux zfs-initramfs grub2-common grub-efi-amd64-bin grub-pc-bin initramfs-tools "
    "efibootmgr sanoid"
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
    shape: str = ""
    members: list = field(default_factory=list)
    replaced: str = ""
    """The member that goes once the last one is resilvered."""
    looks_left: int = 0
    """How often `zpool status` will still show a resilver."""


def member_guid(path):
    return str(zlib.crc32(path.encode()))


def settings(words):
    return dict(word.split("=", 1) for word in words if "=" in word)


class Programs(Devices):
    def run(self, command, stdin):
        self._stdin, self._root, (name, *words) = stdin, command.root or "", command.argv
        if name == "env":
            name, *words = itertools.dropwhile(lambda word: "=" in word, words)
        if name in ("zfs", "zpool"):
            name = f"{name}_{words.pop(0)}"
        return None if name in WITHOUT_EFFECT else getattr(self, re.sub("[-.]", "_", name))(*words)

    def start_from_pools(self, kernel):
        """What the initramfs does, and then systemd."""
        image = json.loads(self.computer.copy_of(f"boot/initrd.img-{kernel}").read_text())
        for name, source, *_ in map(str.split, image["cryptroot/crypttab"].splitlines()):
            if partition := self._device(source):
                self._open_volume(partition, name)
        for pool in (pool for name, pool in self.computer.pools.items() if "-backup" not in name):
            assert any(map(self._device, pool.members))
            pool.imported = pool.unlocked = True
        self.systemctl("start", SWAP_UNIT)

    def _pool(self, name):
        pool = self.computer.pools[re.split("[/@]", name)[0]]
        assert pool.imported, f"{name} is not imported"
        return pool

    def _inside(self, name):
        return self.computer.copy_of(name) if self._root else self.computer.root / name

    def _write(self, name, content):
        path = self._inside(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    def rm(self, *words):
        shutil.rmtree(self._inside(words[-1][1:]), ignore_errors=True)

    def lsblk(self, *_):
        return self.computer.listing()

    def lvm(self, verb, *_):
        assert verb == "pvs"
        return json.dumps({"report": [{"pv": []}]})

    def dpkg_query(self, *_):
        return "".join(f"installed {name} 2.12\n" for name in self.computer.packages)

    def modinfo(self, *words):
        return f"{words[1]} SMP" if "vermagic" in words else self.computer.module_info

    def mount(self, *words):
        computer, (source, place) = self.computer, words[-2:]
        if source.startswith("remount,"):
            computer.is_read_only = source == "remount,ro"
            return
        files = computer.source if source == "/" else None
        if "vfat" in words:
            files = computer.files_on(self._device(source))
        computer.mount(source, place, files)

    def umount(self, _recursive, top):
        for place in reversed([p for p in self.computer.mounts if f"{p}/".startswith(f"{top}/")]):
            self.computer.unmount(place)
        if top == f"{TARGET_ROOT}/run":
            shutil.rmtree(self.computer.host.path(top))

    def systemctl(self, verb, *words):
        running, units = self.computer.running, [word for word in words if not word.startswith("-")]
        if verb == "reboot":
            return self.computer.shut_down()
        if verb == "is-system-running":
            return "stopping" if self.computer.is_stopping else "running"
        if verb == "list-units":
            return "\n".join(running)
        if verb == "show":
            return "\n\n".join(f"Id={unit}" for unit in units)
        if verb == "is-active":
            return Result(0 if units[0] in running else 3)
        if verb == "enable" and "--now" in words:
            return running.update(units)
        if verb == "enable":
            wants = self.computer.copy_of("etc/systemd/system/zfs-import.target.wants")
            wants.mkdir(exist_ok=True)
            for unit in units:
                (wants / unit).symlink_to(f"/etc/systemd/system/{unit}")
            return None
        if verb in ("daemon-reload", "reset-failed"):
            return None
        if (verb, units) == ("start", [SWAP_UNIT]) and not self._swap_device():
            return Result(1, err="A dependency job failed.")
        return running.update(units) if verb == "start" else running.difference_update(units)

    def systemd_escape(self, *words):
        return SWAP_UNIT if "--suffix=swap" in words else "systemd-cryptsetup@swap.service"

    def zpool_version(self):
        return "zfs-2.3"

    def zpool_sync(self, name):
        self._pool(name)

    def zpool_create(self, *words):
        last_setting = max(n for n, word in enumerate(words) if "=" in word)
        computer, (name, *members) = self.computer, words[last_setting + 1 :]
        shape = "" if members[0].startswith("/") else members.pop(0)
        assert name not in computer.pools, "the pool would be made a second time"
        assert shape or len(members) == 1, "a stripe has no redundancy"
        passphrase = self._stdin if "encryption=on" in words else None
        guid = str(next(computer.guids))
        computer.pools[name] = Pool(guid, passphrase, {name: "none"}, shape=shape)
        for member in members:
            self._join(name, member)
        computer.pool_files.mkdir(exist_ok=True)

    def _join(self, name, path):
        pool, device = self._pool(name), self._device(path)
        assert device, f"there is no {path}"
        assert not self._is_busy(device)
        device.update(fstype="zfs_member", uuid=pool.guid, label=name)
        pool.members.append(path)

    def _member(self, name, guid):
        return next(path for path in self._pool(name).members if member_guid(path) == guid)

    def zpool_attach(self, *words):
        name, guid, path = words[-3:]
        pool = self._pool(name)
        assert not pool.shape.startswith("raidz"), "that would widen it"
        assert self._device(self._member(name, guid))
        self._join(name, path)
        pool.shape, pool.looks_left = "mirror", 3

    def zpool_replace(self, *words):
        name, guid, path = words[-3:]
        pool = self._pool(name)
        self._join(name, path)
        pool.replaced, pool.looks_left = self._member(name, guid), 3

    def zpool_detach(self, name, guid):
        pool = self._pool(name)
        assert pool.shape == "mirror" or pool.replaced
        pool.members.remove(self._member(name, guid))
        pool.replaced, pool.looks_left = "", 0
        pool.shape = pool.shape if len(pool.members) > 1 else ""

    def zpool_import(self, *words):
        pool = next(pool for pool in self.computer.pools.values() if pool.guid == words[-1])
        assert not pool.imported
        if not any(self._device(path) for path in pool.members if path in words):
            return Result(1, err="cannot import: no such pool available")
        pool.imported, pool.unlocked = True, pool.passphrase is None
        return None

    def zpool_export(self, name):
        assert TARGET_ROOT not in self.computer.mounts
        self._pool(name).imported = False

    def zpool_list(self, *words):
        return words[-1]

    def zpool_status(self, *words):
        name, pool = words[-1], self._pool(words[-1])
        if words == (name,) and pool.looks_left:
            pool.looks_left -= 1
            if pool.replaced and not pool.looks_left:
                pool.members.remove(pool.replaced)
                pool.replaced = ""

        def row(path):
            if not self._device(path):
                return f"{member_guid(path)}  UNAVAIL  0 0 0  was {path}"
            return f"{member_guid(path) if '-g' in words else path}  ONLINE  0 0 0"

        pair = [pool.replaced, pool.members[-1]] if pool.replaced else []
        rows = [row(path) for path in pool.members if path not in pair]
        if pair:
            rows += ["replacing-1  DEGRADED  0 0 0", *(f"  {row(path)}" for path in pair)]
        if pool.shape:
            rows = [f"{pool.shape}-0  ONLINE  0 0 0", *(f"  {line}" for line in rows)]
        scan = "  scan: resilver in progress\n\t50.00% done\n" if pool.looks_left else ""
        table = "".join(f"\t  {line}\n" for line in rows)
        table = f"\tNAME STATE READ WRITE CKSUM\n\t{name} ONLINE 0 0 0\n{table}"
        head = f"  pool: {name}\n state: ONLINE\n{self.complaint_about(name)}"
        return f"{head}{scan}config:\n\n{table}"

    def complaint_about(self, pool):
        return ""

    def zpool_get(self, *words):
        guid = self._pool(words[-1]).guid
        fixed = {"altroot": TARGET_ROOT, "allocated": "1000", "compatibility": "grub2"}
        return {"guid": guid, **fixed}[words[-2]]

    def zpool_set(self, setting, name):
        self._pool(name).properties |= settings([setting])

    def zfs_get(self, *words):
        pool = self._pool(words[-1])
        if words[-2] == "keystatus" and pool.passphrase:
            return "available" if pool.unlocked else "unavailable"
        return pool.properties.get(words[-2], "-")

    def zfs_set(self, *words):
        self._pool(words[-1]).properties |= settings(words)

    def zfs_inherit(self, key, name):
        self._pool(name).properties.pop(key, None)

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

    def zfs_diff(self, _options, name):
        """The root dataset has all the files."""
        dataset, _, tag = name.partition("@")
        if self._pool(name).datasets[dataset] != "/":
            return None
        assert TARGET_ROOT in self.computer.mounts
        then, now = (
            {str(p.relative_to(top)): p.read_bytes() for p in top.rglob("*") if p.is_file()}
            for top in (self.computer.folder / f"@{tag}", self.computer.copy_of(""))
        )
        return "".join(
            f"{'+' if path not in then else 'M' if path in now else '-'}\tF\t{TARGET_ROOT}/{path}\n"
            for path in sorted(then | now)
            if then.get(path) != now.get(path)
        )

    def zfs_rollback(self, name):
        assert "install" not in self._pool(name).snapshots, "a later snapshot exists"
        self.computer.clone(self.computer.folder / "@copied", self.computer.copy_of(""))

    def update_initramfs(self, *words):
        self.mkinitramfs("-o", f"/boot/initrd.img-{words[-1]}", words[-1])

    def mkinitramfs(self, _option, path, _kernel):
        hooked = self.computer.copy_of("etc/initramfs-tools/extra").glob("*")
        early = (" ".join(row) for row in self._table("crypttab") if "initramfs" in row[-1])
        image = {
            **dict.fromkeys(("sbin/zpool", "sbin/zfs", "sbin/mount.zfs", "sbin/cryptsetup"), ""),
            **dict.fromkeys(("scripts/zfs", "zfs.ko.xz"), ""),
            "etc/hostid": self.computer.copy_of("etc/hostid").read_text(),
            "cryptroot/crypttab": "\n".join(early),
            **{f"extra/{file.name}": file.read_text() for file in hooked},
        }
        self._write(path[1:], json.dumps(image))

    def unmkinitramfs(self, image, folder):
        for name, content in json.loads(self._inside(image[1:]).read_text()).items():
            self._write(f"{folder[1:]}/{name}", content)

    def update_grub(self):
        drop_in = self.computer.copy_of("etc/default/grub.d/zz-zinstall.cfg").read_text()
        drop_in = drop_in.replace('$(basename "$(findmnt -no SOURCE /)")', "debian")
        root = re.search(r'root=ZFS=[^\s"]+', drop_in)[0]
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
        known = ("--target", "--efi-directory", "--bootloader-id", "--no-nvram")
        known += (self.computer.removable_option,)
        if target == "--help":
            return "".join(f"      {option}\n" for option in known)
        if any(word.startswith("--") and word.partition("=")[0] not in known for word in words):
            return Result(64, err="grub-install: unrecognized option")
        if target == "--target=i386-pc":
            self.computer.host.path(words[0]).write_bytes(b"GRUB".ljust(512))
            return None
        computer, folder = self.computer, settings(words)["--efi-directory"]
        if self._root:
            folder, _ = computer.mounts[self._root + folder]  # bound there
        assert computer.mounts[folder][1], f"{folder} is not an EFI partition"
        own = f"EFI/{settings(words)['--bootloader-id']}"
        shim = [f"{own}/shimx64.efi", "EFI/BOOT/fbx64.efi"]
        for name in (
            f"{own}/grubx64.efi",
            "EFI/BOOT/BOOTX64.EFI",
            *(shim if "shim-signed" in computer.packages else ()),
        ):
            path = computer.host.path(folder) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        return None

    def efibootmgr(self, *words):
        def value(option):
            return words[words.index(option) + 1]

        entries = self.computer.firmware_entries
        if "--create-only" in words:
            entries.append(self._device(value("--disk") + value("--part"))["partuuid"])
        if "--delete-bootnum" in words:
            entries.pop(int(value("--bootnum"), 16) - 7)
        variables = self.computer.host.path(efi.VARIABLES)
        for outdated in variables.glob("Boot000[7-9A-F]-*"):
            outdated.unlink()
        for number, guid in enumerate(entries, 7):
            name = f"Boot{number:04X}-8be4df61-93ca-11d2-aa0d-00e098032b8c"
            (variables / name).write_bytes(b"\x07\0\0\0" + uuid.UUID(guid).bytes_le)
