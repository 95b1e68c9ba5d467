"""What other processes hold open."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from zinstall.model.paths import is_within
from zinstall.system.host import Host
from zinstall.system.mount_tree import read_lines

_DESCRIPTOR = re.compile(r"^flags:\s*(\d+)\nmnt_id:\s*(\d+)", re.M)
_DELETED = re.compile(r"(?m)^\S+ \S+ \w+ (\w+):(\w+) \d+ +/.* \(deleted\)$")


def pids(host: Host) -> list[int]:
    return [int(name) for name in os.listdir(host.path("/proc")) if name.isdigit()]


def _read_each(host: Host, name: str) -> Iterator[tuple[int, str]]:
    for pid in pids(host):
        with contextlib.suppress(OSError):
            yield pid, host.read(f"/proc/{pid}/{name}")


def process_name(host: Host, pid: int) -> str:
    return f"{host.read(f'/proc/{pid}/comm').strip()} (process {pid})"


def users_of_deleted_files(host: Host, devices: Collection[str]) -> set[int]:
    """As after an upgrade. While such a file is mapped, its filesystem cannot become read-only."""
    return {
        pid
        for pid, maps in _read_each(host, "maps")
        for major, minor in set(_DELETED.findall(maps))
        if f"{int(major, 16)}:{int(minor, 16)}" in devices
    }


class Descriptor(NamedTuple):
    name: str
    """As the process's own mount namespace has it."""
    is_writable: bool
    mount: int


def descriptors(host: Host, pid: int | str) -> dict[int, Descriptor]:
    found = {}
    with contextlib.suppress(OSError):
        for number in os.listdir(host.path(f"/proc/{pid}/fd")):
            with contextlib.suppress(OSError):
                if facts := _DESCRIPTOR.search(host.read(f"/proc/{pid}/fdinfo/{number}")):
                    name, mode = link_of(host, pid, f"fd/{number}"), int(facts[1], 8) & os.O_ACCMODE
                    found[int(number)] = Descriptor(name, mode != os.O_RDONLY, int(facts[2]))
    return found


def control_groups(host: Host) -> list[str]:
    """Their names at any depth, since a user's own containers lie inside that user's unit."""
    return sorted(
        {name for _, path in _read_each(host, "cgroup") for name in path.strip().split("/")}
    )


def users_of(host: Host, folder: str, by_mount: bool = True) -> list[str]:
    """Other processes that use a file under `folder`, or have their own copy of a mount there."""
    found = []
    own_namespace = link_of(host, "self", "ns/mnt")
    for pid, table in _read_each(host, "mountinfo"):
        if pid == os.getpid():
            continue
        links = ["cwd", "root"]
        with contextlib.suppress(OSError):
            links += [f"fd/{fd}" for fd in os.listdir(host.path(f"/proc/{pid}/fd"))]
        mounts_it = (
            by_mount
            and link_of(host, pid, "ns/mnt") != own_namespace
            and any(is_within(mount.target, folder) for mount in read_lines(table))
        )
        if mounts_it or any(is_within(link_of(host, pid, link), folder) for link in links):
            found.append(process_name(host, pid))
    return found


def link_of(host: Host, pid: int | str, name: str) -> str:
    try:
        return os.readlink(host.path(f"/proc/{pid}/{name}"))
    except OSError:
        return ""
