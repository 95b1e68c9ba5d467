"""lsblk's JSON, old and new, of machines whose disks are in use in different ways."""

import json

from tests.support.samples import captured

SIZE = 960 * 10**9


def _device(name, kind, *children, at=None, **fields):
    row = {"name": name, "type": kind, "size": SIZE, "ro": False, "mountpoints": [at], **fields}
    return row | ({"children": children} if children else {})


def _old(row):
    """util-linux 2.29 has one mount point, sizes with a unit, and flags as text."""
    kept = {key: value for key, value in row.items() if key != "mountpoints"}
    old = {"size": "894,1G", "ro": "0", "rm": None, "mountpoint": row["mountpoints"][0]}
    return kept | old | {"children": [_old(child) for child in row.get("children", ())]}


def _partitioned(name, *holders, **fields):
    return _device(name, "disk", _device(f"{name}1", "part", *holders, **fields))


_FREE = _device("sdz", "disk")
_ARRAY = _device("md127", "raid1")
_VOLUMES = (_device("attic-root", "lvm", at="/"), _device("attic-idle", "lvm"))
_PATHS = _device("mpatha", "mpath", _device("vault", "crypt"), fstype="crypto_LUKS")
_IN_USE = {
    "an array that is not mounted": [
        _partitioned(name, _ARRAY, fstype="linux_raid_member") for name in ("sda", "sdb")
    ],
    "LVM and loop devices": [
        _partitioned("sda", *_VOLUMES, fstype="LVM2_member"),
        _device("loop0", "loop", at="/snap/core/1", fstype="squashfs", ro=True),
        _device("loop1", "loop", at="/mnt/image", fstype="ext4"),
    ],
    "open LUKS on two paths": [
        _device(name, "disk", _PATHS, fstype="mpath_member") for name in ("sda", "sdb")
    ],
    "a controller's volumes with one serial": [
        _device("sda", "disk", at="/srv", serial="0017", fstype="xfs"),
        _device("sdb", "disk", _device("sdb1", "part", at="[SWAP]"), serial="0017"),
    ],
    "one of a filesystem's subvolumes": [
        _partitioned("sda", fstype="btrfs", mountpoints=["/home", "/var/lib/machines"]),
    ],
}
OWN_LISTINGS = {
    f"{name}{age}": json.dumps({"blockdevices": [form(row) for row in (*rows, _FREE)]})
    for name, rows in _IN_USE.items()
    for age, form in (("", dict), (", old", _old))
}
LISTINGS = OWN_LISTINGS | captured("lsblk/*.json")
