"""The firmware's boot entries, read without efibootmgr, which a rescue system may not have."""

import contextlib
import os
import re
import struct
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.system.host import Host

VARIABLES = "/sys/firmware/efi/efivars"
_LOADER_INFO = "LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
_GLOBAL = "8be4df61-93ca-11d2-aa0d-00e098032b8c"
_FILE_NODE = b"\x04\x04"
_LASTING = struct.pack("<I", 7)  # the attributes that precede a variable's value


def is_in_use(host: Host) -> bool:
    return host.path("/sys/firmware/efi").is_dir()


def firmware_bits(host: Host) -> int | None:
    size = host.read("/sys/firmware/efi/fw_platform_size").strip()
    return int(size) if size.isdigit() else None


def entries_on(host: Host, partition_guid: str, folders: Collection[str] = ()) -> list[str]:
    """The numbers of the entries that start something from one partition.

    With `folders`, only those whose loader lies in one of these under /EFI.
    """
    with contextlib.suppress(ValueError):
        signature = uuid.UUID(partition_guid).bytes_le
        paths = host.path(VARIABLES).glob(f"Boot{'[0-9A-F]' * 4}-{_GLOBAL}")
        entries = {path.name[4:8]: path.read_bytes().partition(signature) for path in paths}
        return sorted(
            number
            for number, (_, is_on_it, loader) in entries.items()
            if is_on_it and not (folders and _is_elsewhere(loader, folders))
        )
    return []


def _is_elsewhere(rest: bytes, folders: Collection[str]) -> bool:
    """`rest` follows the partition's GUID. Without a file, the removable path is started."""
    if not rest.startswith(_FILE_NODE, 2):
        return False
    path = rest[6:].decode("utf-16-le", "replace").partition("\0")[0]
    parts = re.findall(r"[^\\/]+", path.lower())
    return parts[:-1] not in [["efi", name.lower()] for name in folders]


async def remove_entries_on(
    host: Host, partition_guid: str, folders: Collection[str] = ()
) -> list[str]:
    """Removes none where efibootmgr is missing."""
    numbers = entries_on(host, partition_guid, folders) if host.has_program("efibootmgr") else []
    for number in numbers:
        await host.query(*removing_command(number).argv)
    return numbers


def removing_command(entry: str) -> Command:
    return command("efibootmgr", "--quiet", "--delete-bootnum", "--bootnum", entry)


def _variable(host: Host, name: str) -> Path:
    return host.path(f"{VARIABLES}/{name}-{_GLOBAL}")


def boot_order(host: Host) -> list[str]:
    return _numbers(_variable(host, "BootOrder"))


def _numbers(path: Path) -> list[str]:
    value = path.read_bytes()[len(_LASTING) :] if path.exists() else b""
    return [f"{number:04X}" for (number,) in struct.iter_unpack("<H", value)]


def put_first(host: Host, entries: Sequence[str]) -> None:
    _set(host, "BootOrder", list(dict.fromkeys((*entries, *boot_order(host)))))


def put_last(host: Host, entries: Collection[str]) -> None:
    if order := boot_order(host):
        _set(host, "BootOrder", sorted(order, key=lambda entry: entry in entries))


def put_before(host: Host, entry: str, others: Collection[str]) -> None:
    """In the place of the first of the others, or else first."""
    order = [each for each in boot_order(host) if each != entry]
    order.insert(next((at for at, each in enumerate(order) if each in others), 0), entry)
    _set(host, "BootOrder", order)


def set_boot_next(host: Host, entry: str) -> None:
    _set(host, "BootNext", [entry])


def cancel_boot_next(host: Host, partition_guid: str) -> None:
    """Only if it is to start from that partition."""
    path = _variable(host, "BootNext")
    if set(_numbers(path)) & set(entries_on(host, partition_guid)):
        path.unlink()


def _set(host: Host, name: str, entries: Sequence[str]) -> None:
    value = _LASTING + b"".join(struct.pack("<H", int(entry, 16)) for entry in entries)
    try:
        with os.fdopen(
            os.open(_variable(host, name), os.O_WRONLY | os.O_CREAT, 0o644), "wb"
        ) as file:
            file.write(value)
    except OSError as error:
        raise Failure(f"The firmware does not take {name}: {error.strerror}.") from None


def loader_name(host: Host) -> str:
    """Such as "systemd-boot 257". Loaders of the Boot Loader Interface leave it here."""
    with contextlib.suppress(OSError):
        text = host.path(f"{VARIABLES}/{_LOADER_INFO}").read_bytes()[4:]
        return text.decode("utf-16-le", errors="replace").rstrip("\0")
    return ""
