"""A pretend machine with one disk: LVM in LUKS, under a udev that activates what it sees."""

import json

from tests.support.fakes.bystander import PASSPHRASE, Bystander
from tests.support.fakes.computer import write_files
from zinstall.system.runner import Result

PARTITION = "/dev/sdb1"
PLAIN, RAID = "-wi-------", "rwi---r---"


class Stacks(Bystander):
    def __init__(self, root, attributes=PLAIN):
        super().__init__(root)
        self.attributes, self.loops, self.has_snapshots = attributes, {}, True
        # Each mapped device with the one that it lies on, and those that are in use.
        self.mapped, self.in_use = {}, set()

    def _row(self, path, **fields):
        above = [name for name, below in self.mapped.items() if below == path]
        kinds = {name: "ext4" if "vg-" in name else "LVM2_member" for name in above}
        children = [self._row(name, type="dm", fstype=kind) for name, kind in kinds.items()]
        return {"name": path, "size": 512, "maj:min": "9:9", "children": children, **fields}

    def lsblk(self, *_):
        partition = self._row(PARTITION, type="part", fstype="crypto_LUKS", uuid="1")
        disk = {"name": "/dev/sdb", "type": "disk", "size": 9, "maj:min": "8:16"}
        return json.dumps({"blockdevices": [disk | {"children": [partition]}]})

    def zpool_import(self, *_):
        return Result(1, err="no pools available to import")

    def cryptsetup(self, _verb, *words):
        self.writes += PARTITION not in self.frozen
        if self._stdin != f"{PASSPHRASE}\n".encode():
            return Result(2)
        self.mapped[f"/dev/mapper/{words[-1]}"] = PARTITION
        if not list(self.host.root.glob("run/udev/rules.d/*.rules")):
            self.lvm("vgchange")
        return None

    def lvm(self, verb, *_):
        physical = [name for name in self.mapped if "vg-" not in name][-1]
        if verb == "pvs":
            return f"  id vg {physical}"
        if verb == "lvs":
            is_active = "/dev/mapper/vg-root" in self.mapped
            return f"  id root {self.attributes[:4]}{'-a'[is_active]}{self.attributes[5:]}"
        self.mapped["/dev/mapper/vg-root"] = physical
        self.writes += self.attributes == RAID and "overlay" not in physical
        return None

    def losetup(self, option, *words):
        if option == "--find":
            self.loops["/dev/loop0"] = words[-1]
        elif option == "--detach":
            del self.loops[words[0]]
        return "\n".join(self.loops)

    def dmsetup(self, verb, *words):
        if verb == "create" and self.has_snapshots:
            self.mapped[f"/dev/mapper/{words[0]}"] = list(self.mapped)[-1]
        elif verb == "create" or words[-1] in (*self.mapped.values(), *self.in_use):
            return Result(1, err="ioctl failed")
        else:
            del self.mapped[words[-1]]
        return None

    def lend_to_a_program(self):
        write_files(self.host.root, {"proc/7/comm": "qemu"})
        self.host.path("/proc/7/fd").mkdir()
        self.host.path("/proc/7/fd/3").symlink_to(PARTITION)

    def leftovers(self):
        files = [path for path in self.host.root.glob("run/**/*") if path.is_file()]
        notes = [path for path in files if path.suffix == ".rules" or "%" in path.name]
        return [*self.mapped, *self.frozen, *self.loops, *notes]
