"""Block devices, as lsblk and the kernel see them."""

import errno
import json
import os
import re
from collections import defaultdict
from typing import Any

from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Failure
from zinstall.system.host import Host
from zinstall.system.runner import Result

_COLUMNS = (
    "NAME,KNAME,TYPE,SIZE,MAJ:MIN,FSTYPE,LABEL,UUID,PARTUUID,PARTLABEL,PARTTYPE,MOUNTPOINTS,"
    "MODEL,SERIAL,WWN,TRAN,LOG-SEC,PHY-SEC,ROTA,DISC-MAX,RO,PTTYPE,PTUUID"
)
_NOT_STORAGE = re.compile(r"/dev/(z?ram|fd|mmcblk\d+(boot|rpmb))\d*")

Row = dict[str, Any]
Aliases = dict[str, list[str]]


async def list_disks(host: Host) -> tuple[Disk, ...]:
    listing = await host.query("lsblk", "--json", "--bytes", "--paths", "--output", _COLUMNS)
    return parse_lsblk(listing, _aliases(host))


def parse_lsblk(listing: str, aliases: Aliases | None = None) -> tuple[Disk, ...]:
    try:
        rows = json.loads(listing or '{"blockdevices": []}', strict=False)["blockdevices"]
    except (ValueError, KeyError) as error:
        raise Failure(f"lsblk's output cannot be read: {error}") from None
    disks = [_disk(row, aliases or {}) for row in rows if row.get("type") in ("disk", "loop")]
    return tuple(
        disk
        for disk in disks
        if disk.size and not _NOT_STORAGE.fullmatch(disk.path) and disk.filesystem != "squashfs"
    )


def _aliases(host: Host) -> Aliases:
    found: Aliases = defaultdict(list)
    devices = host.path("/dev")
    # Volume groups, /dev/mapper and /dev/md are one level down; /dev/disk/by-* is two.
    folders = [f for f in devices.glob("*/") if f.name not in ("block", "char", "fd", "shm")]
    for folder in (*folders, *devices.glob("disk/*/")):
        for link in folder.glob("*"):
            if link.is_symlink():
                name = os.path.basename(os.path.realpath(link))
                found[f"/dev/{name}"].append(f"/dev/{link.relative_to(devices)}")
    return found


def _number(value: object) -> int:
    """Older lsblk prints numbers as strings, and sizes with a unit."""
    match = re.fullmatch(r"([\d.,]+)([BKMGTP]?)", str(value))
    if not match:
        return 0
    digits, unit = match.groups()
    return int(float(digits.replace(",", ".")) * 1024 ** "BKMGTP".index(unit or "B"))


def _flag(value: object) -> bool | None:
    return None if value is None else value in (True, "1")


def _text(value: object) -> str | None:
    return str(value or "").strip() or None


def _device_fields(row: Row, aliases: Aliases) -> Row:
    path, kernel_path = (
        name if name.startswith("/") else f"/dev/{name}"
        for name in (row.get("path") or row["name"], row.get("kname") or row["name"])
    )
    names = {*aliases.get(kernel_path, ()), kernel_path} - {path}
    return {
        "path": path,
        "kind": row.get("type") or "unknown",
        "size": _number(row.get("size")),
        "number": _text(row.get("maj:min")) or "",
        "aliases": sorted(names),
        "filesystem": _text(row.get("fstype")),
        "label": _text(row.get("label")),
        "uuid": _text(row.get("uuid")),
        "partition_uuid": _text(row.get("partuuid")),
        "partition_label": _text(row.get("partlabel")),
        "partition_type": _text(row.get("parttype")),
        "mountpoints": [m for m in row.get("mountpoints") or [row.get("mountpoint")] if m],
        "children": [BlockDevice(**_device_fields(c, aliases)) for c in row.get("children", ())],
    }


def _disk(row: Row, aliases: Aliases) -> Disk:
    fields = _device_fields(row, aliases)
    return Disk(
        **fields,
        model=_text(row.get("model")),
        serial=_text(row.get("serial")),
        wwn=_text(row.get("wwn")),
        bus=_text(row.get("tran")) or ("virtio" if fields["path"].startswith("/dev/vd") else None),
        logical_sector=_number(row.get("log-sec")) or None,
        physical_sector=_number(row.get("phy-sec")) or None,
        rotational=_flag(row.get("rota")),
        can_discard=_number(row.get("disc-max")) > 0,
        read_only=bool(_flag(row.get("ro"))),
        table=_text(row.get("pttype")),
        table_uuid=_text(row.get("ptuuid")),
    )


def is_held(host: Host, device: str) -> bool:
    """Ask the kernel, which also knows of users in other namespaces."""
    try:
        os.close(os.open(host.path(device), os.O_RDONLY | os.O_EXCL | os.O_NONBLOCK))
    except OSError as error:
        return error.errno == errno.EBUSY
    return False


async def signature(host: Host, device: str) -> dict[str, str]:
    """What is on a device right now, bypassing every cache."""
    result = await host.attempt("blkid", "--probe", "--output", "export", device)
    return dict(line.split("=", 1) for line in result.out.splitlines() if "=" in line)


async def settle(host: Host) -> None:
    await host.attempt("udevadm", "settle", "--timeout=30")


async def close_layer(host: Host, device: BlockDevice) -> Result:
    """Stop an md array, or remove a LUKS or LVM volume. One that is in use refuses."""
    if device.path.startswith("/dev/md"):
        return await host.attempt("mdadm", "--stop", device.path)
    return await host.attempt("dmsetup", "remove", "--retry", device.path)


def layers_of(device: BlockDevice) -> list[BlockDevice]:
    """What is stacked on a device, topmost first."""
    stacked = [d for d in device.tree() if d is not device and d.kind != "part"]
    return list({layer.path: layer for layer in reversed(stacked)}.values())


def holders(host: Host, device: str) -> list[str]:
    """Unlike lsblk, this also knows of md arrays that are not running."""
    name = host.path(device).resolve().name
    return [f"/dev/{path.name}" for path in host.path(f"/sys/class/block/{name}/holders").glob("*")]


def drivers_of(host: Host, device: str) -> set[str]:
    """The kernel modules between the system bus and a disk."""
    place = host.path(f"/sys/class/block/{os.path.basename(device)}").resolve()
    modules = (folder / "driver/module" for folder in place.parents)
    return {module.resolve().name for module in modules if module.exists()}
