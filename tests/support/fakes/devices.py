"""The pretend computer's partitions, LUKS volumes and md arrays, as rows of lsblk's output."""

import re
import shutil

from zinstall.system.runner import Result

SWAP_UNIT = "pretend.swap"
_BLANK = {"fstype": None, "uuid": None, "label": None}


def tree(device):
    yield device
    for child in device.get("children", ()):
        yield from tree(child)


def options(words):
    return dict(word[2:].split("=", 1) for word in words if word.startswith("--") and "=" in word)


def _hex(uuid):
    return re.sub("[-:]", "", uuid)


class Devices:
    def __init__(self, computer):
        self.computer, self._stdin, self._root = computer, b"", ""

    def _devices(self):
        return [device for disk in self.computer.disks for device in tree(disk)]

    def _device(self, name):
        def names(device):
            guid = device.get("partuuid")
            tags = f"PARTUUID={guid}", f"UUID={device.get('uuid')}"
            return device["name"], f"/dev/disk/by-partuuid/{guid}", *tags

        return next((device for device in self._devices() if name in names(device)), {})

    def _table(self, name):
        path = self.computer.copy_of(f"etc/{name}")
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.split() for line in lines if line and not line.startswith("#")]

    def _swap_device(self):
        """What systemd would put the swap of fstab on, if that is there."""
        source = next((row[0] for row in self._table("fstab") if row[2] == "swap"), "")
        volumes = {f"/dev/mapper/{row[0]}": row[1] for row in self._table("crypttab")}
        if source not in volumes:
            return next((d for d in [self._device(source)] if d.get("fstype") == "swap"), {})
        _, is_array, uuid = volumes[source].partition("md-uuid-")
        if is_array:
            array = self.computer.arrays.get(_hex(uuid), {})
            return array if any(device is array for device in self._devices()) else {}
        partition = self._device(volumes[source])
        return {} if partition.get("children") else partition

    def _is_busy(self, device):
        """Whether the kernel would refuse an exclusive open."""
        computer = self.computer
        paths = [path for pool in computer.pools.values() if pool.imported for path in pool.members]
        users = [*map(self._device, [*paths, *(source for source, _ in computer.mounts.values())])]
        users += [self._swap_device()] if SWAP_UNIT in computer.running else []
        return any(
            any(inner is user for user in users)
            or (inner is not device and inner["type"] != "part")
            for inner in tree(device)
        )

    def _clear(self, device):
        assert not self._is_busy(device), f"{device['name']} is in use"
        computer = self.computer
        device.update(_BLANK)
        computer.volumes.pop(device.get("partuuid"), None)
        inside = [volume["inside"] for volume in computer.volumes.values()]
        left = {holder.get("uuid") for holder in (*self._devices(), *inside)}
        for name in [name for name, pool in computer.pools.items() if pool.guid not in left]:
            del computer.pools[name]

    def restart_devices(self):
        """At a boot no volume is open, and udev starts every array that it sees."""
        for folder in ("/dev/mapper", "/sys/class/block"):
            shutil.rmtree(self.computer.host.path(folder), ignore_errors=True)
        for partition in (child for disk in self.computer.disks for child in disk["children"]):
            partition.pop("children", None)
            if partition.get("fstype") == "linux_raid_member":
                self._hold(partition, self.computer.arrays[partition["uuid"]])

    def blkid(self, *words):
        found = self._device(words[-1])
        if not found.get("fstype"):
            return Result(2)
        return f"ID_FS_TYPE={found['fstype']}\nID_FS_UUID={found['uuid']}"

    def wipefs(self, _all, *devices):
        for name in devices:
            self._clear(self._device(name))

    def sgdisk(self, *words):
        disk, host = self._device(words[-1]), self.computer.host
        assert disk["type"] == "disk"
        if "--zap-all" in words:
            for partition in disk["children"]:
                host.path(f"/dev/disk/by-partuuid/{partition['partuuid']}").unlink()
            disk["children"] = []
        for option, number, value in re.findall(r"--([\w-]+)=(\d):(\S+)", " ".join(words)):
            name = f"{disk['name']}{number}"
            if option == "new":
                disk["children"].append({"name": name, "type": "part"})
            disk["children"][int(number) - 1][
                {"partition-guid": "partuuid", "change-name": "partlabel"}.get(option, option)
            ] = value
            if option == "partition-guid":
                host.path(name).touch()
                link = host.path(f"/dev/disk/by-partuuid/{value}")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(f"../../{name.removeprefix('/dev/')}")

    def mkfs_vfat(self, *words):
        partition = self._device(words[-1])
        partition.update(fstype="vfat", uuid=f"{words[-2][:4]}-{words[-2][4:]}")
        files = self.computer.files_on(partition)
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()

    def dd(self, *words):
        disk = next(word.removeprefix("of=") for word in words if word.startswith("of="))
        self.computer.host.path(disk).write_bytes((self._stdin or b"").ljust(512, b"\0"))

    def mkswap(self, _option, uuid, name):
        self._clear(device := self._device(name))
        device.update(fstype="swap", uuid=uuid)

    def cryptsetup(self, verb, *words):
        computer = self.computer
        if verb == "close":
            volume = self._device(f"/dev/mapper/{words[0]}")
            if self._is_busy(volume):
                return Result(5, err=f"Device {words[0]} is still in use.")
            computer.host.path(volume["name"]).unlink()
            del next(d for d in self._devices() if volume in d.get("children", ()))["children"]
            return None
        partition = self._device(next(word for word in words if word.startswith("/")))
        if verb == "luksFormat":
            assert self._stdin.strip()
            self._clear(partition)
            partition.update(fstype="crypto_LUKS", uuid=options(words)["uuid"])
            computer.volumes[partition["partuuid"]] = {"passphrases": [self._stdin], "inside": {}}
            return None
        if not partition:
            return Result(4, err="Device does not exist or access denied.")
        slots = computer.volumes[partition["partuuid"]]["passphrases"]
        given, *new = self._stdin.splitlines(keepends=True) or [b""]
        if given not in slots:
            return Result(2, err="No key available with this passphrase.")
        if verb == "luksAddKey":
            return slots.extend(new)
        if verb == "luksRemoveKey":
            assert len(slots) > 1, "nothing would open it"
            return slots.remove(given)
        return None if "--test-passphrase" in words else self._open_volume(partition, words[-1])

    def _open_volume(self, partition, name):
        assert not self._is_busy(partition)
        inside = self.computer.volumes[partition["partuuid"]]["inside"]
        inside.update(name=f"/dev/mapper/{name}", type="crypt")
        partition["children"] = [inside]
        self.computer.host.path("/dev/mapper").mkdir(exist_ok=True)
        self.computer.host.path(inside["name"]).touch()

    def _holders(self, partition):
        return self.computer.host.path(f"/sys/class/block/{partition['name'][5:]}/holders")

    def _hold(self, partition, array):
        partition["children"] = [array]
        (self._holders(partition) / array["name"][5:]).mkdir(parents=True)

    def _let_go(self, partition):
        del partition["children"]
        shutil.rmtree(self._holders(partition))

    def mdadm(self, *words):
        name, *members = (word for word in words if word.startswith("/"))
        if "--create" in words:
            uuid = _hex(options(words)["uuid"])
            assert int(options(words)["raid-devices"]) == len(members)
            assert len(members) > 1 or "--force" in words
            array = self.computer.arrays[uuid] = {"name": name, "type": "raid1"}
            for partition in map(self._device, members):
                self._clear(partition)
                partition.update(fstype="linux_raid_member", uuid=uuid)
                self._hold(partition, array)
        elif "--stop" in words:
            array = self._device(name)
            if self._is_busy(array):
                return Result(1, err=f"mdadm: Cannot get exclusive access to {name}")
            for partition in [d for d in self._devices() if array in d.get("children", ())]:
                self._let_go(partition)
        else:
            assert {"--fail", "--remove"} <= set(words)
            self._let_go(self._device(members[0]))
        return None
