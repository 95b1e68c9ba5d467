"""Block devices, as lsblk and the kernel see them."""

import contextlib
import errno
import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from zinstall.model.command import Command, command
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Failure
from zinstall.model.layout import LABEL_PREFIX
from zinstall.system.host import Host
from zinstall.system.runner import Result

OVERLAY_PREFIX = f"{LABEL_PREFIX}overlay-"
_COLUMNS = (
    "NAME,KNAME,TYPE,SIZE,MAJ:MIN,FSTYPE,LABEL,UUID,PARTUUID,PARTLABEL,PARTTYPE,MOUNTPOINTS,"
    "MODEL,SERIAL,WWN,TRAN,LOG-SEC,PHY-SEC,ROTA,DISC-MAX,RO,PTTYPE,PTUUID"
)
_NOT_STORAGE = re.compile(r"/dev/(z?ram|fd|mmcblk\d+(boot|rpmb))\d*")
_UDEV_NAMES = {"PART_TABLE_TYPE": "PTTYPE", "PART_TABLE_UUID": "PTUUID"}

Row = dict[str, Any]
Aliases = dict[str, list[str]]


async def list_disks(host: Host) -> tuple[Disk, ...]:
    listing = await host.query("lsblk", "--json", "--bytes", "--paths", "--output", _COLUMNS)
    return tuple(_with_places(host, disk) for disk in parse_lsblk(listing, _aliases(host)))


def _with_places(host: Host, disk: Disk) -> Disk:
    """Only a recent lsblk has these columns."""

    def placed(part: BlockDevice) -> BlockDevice:
        folder = f"/sys/dev/block/{part.number}"
        number, start = (
            _number(host.read(f"{folder}/{n}").strip()) for n in ("partition", "start")
        )
        return part.but(partition_number=number, start=start * 512)

    return disk.but(children=tuple(placed(c) if c.kind == "part" else c for c in disk.children))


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
        if not _is_overlays_memory(disk)
    )


def is_overlay(device: BlockDevice) -> bool:
    return device.path.startswith(f"/dev/mapper/{OVERLAY_PREFIX}")


def overlay_name(device: BlockDevice) -> str:
    return OVERLAY_PREFIX + device.number.replace(":", "-")


def _is_overlays_memory(disk: Disk) -> bool:
    """lsblk shows an overlay twice: on the device that it covers, and on a loop device."""
    return any(
        is_overlay(d) and d.path != f"/dev/mapper/{overlay_name(disk)}" for d in disk.children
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
    return str(value or "").strip(" \t\n") or None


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
    # Of blkid's forms, only this one escapes in a way that can be undone.
    result = await host.attempt("blkid", "--probe", "--output", "udev", device)
    # A value's exact form, with _ENC, follows the simplified one.
    fields = dict(re.findall(r"(?m)^ID_(?:FS_)?(\w+?)(?:_ENC)?=(.*)", result.out))
    return {_UDEV_NAMES.get(name, name): _unescaped(value) for name, value in fields.items()}


def _unescaped(value: str) -> str:
    exact = re.sub(rb"\\x([0-9a-f]{2})", lambda code: bytes([int(code[1], 16)]), os.fsencode(value))
    return exact.decode(errors="replace")


def open_for_writing(host: Host) -> dict[str, str]:
    """The devices that programs write to directly, each with one of those programs."""
    found = {}
    for process in host.path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            for link in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    path = os.readlink(link)
                    if path.startswith("/dev/") and link.lstat().st_mode & stat.S_IWUSR:
                        name = host.read(f"/proc/{process.name}/comm").strip()
                        found[path] = f"{name} (process {process.name})"
    return found


async def settle(host: Host) -> None:
    await host.attempt("udevadm", "settle", "--timeout=30")


def closing_command(device: BlockDevice) -> Command:
    if device.path.startswith("/dev/md"):
        return command("mdadm", "--stop", device.path)
    return command("dmsetup", "remove", "--retry", device.path)


async def close_layer(host: Host, device: BlockDevice) -> Result:
    """Stop an md array, or remove a LUKS or LVM volume. One that is in use refuses."""
    if device.path.startswith("/dev/md"):
        return await _stop_array(host, device.path)
    for array in holders(host, device.path):
        if array.startswith("/dev/md"):  # half assembled, and so not shown by lsblk
            await _stop_array(host, array)
    return await host.attempt(*closing_command(device).argv)


async def _stop_array(host: Host, path: str) -> Result:
    """If udev opens it just afterwards, the kernel makes an empty array of that name."""
    state = f"/sys/block/{host.path(path).resolve().name}/md/array_state"
    result = await host.attempt("mdadm", "--stop", path)
    await settle(host)
    if host.read(state).strip() == "clear":
        await host.attempt("mdadm", "--stop", path)
    return result


def layers_of(device: BlockDevice) -> list[BlockDevice]:
    """What is stacked on a device, topmost first."""
    return topmost_first(d for d in device.tree() if d is not device and d.kind != "part")


def topmost_first(layers: Iterable[BlockDevice]) -> list[BlockDevice]:
    """Once each, and each before all that it rests on."""
    return sorted({d.path: d for d in layers}.values(), key=lambda d: len(list(d.tree())))


def holders(host: Host, device: str) -> list[str]:
    """Unlike lsblk, this also knows of md arrays that are not running."""
    name = host.path(device).resolve().name
    return [f"/dev/{path.name}" for path in host.path(f"/sys/class/block/{name}/holders").glob("*")]


def drivers_of(host: Host, device: str) -> set[str]:
    """The kernel modules between the system bus and a disk."""
    place = host.path(f"/sys/class/block/{os.path.basename(device)}").resolve()
    modules = (folder / "driver/module" for folder in place.parents)
    return {module.resolve().name for module in modules if module.exists()}
