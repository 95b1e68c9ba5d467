"""What other processes hold open."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator

import psutil

from zinstall.model.paths import is_within
from zinstall.model.units import Writer
from zinstall.system.host import Host
from zinstall.system.mounts import parse_mountinfo
from zinstall.system.systemd import unit_of

_GONE = (OSError, psutil.Error)
_SHARED_WRITABLE = re.compile(r" rw.s \w+ (\w+):(\w+) (\d+) ")

FileKey = tuple[int, int, int]


def _pids(host: Host) -> list[int]:
    return [int(name) for name in os.listdir(host.path("/proc")) if name.isdigit()]


def _read_each(host: Host, name: str) -> Iterator[tuple[int, str]]:
    for pid in _pids(host):
        with contextlib.suppress(OSError):
            yield pid, host.read(f"/proc/{pid}/{name}")


def file_key(major: int, minor: int, inode: int) -> FileKey:
    # btrfs and others without a device of their own show one number in maps and another in stat.
    return major, minor if major else 0, inode


def files_mapped_writable(host: Host) -> set[FileKey]:
    """Files that can change without their ctime moving: only the first write to a page shows."""
    return {
        file_key(int(major, 16), int(minor, 16), int(inode))
        for _, maps in _read_each(host, "maps")
        for major, minor, inode in _SHARED_WRITABLE.findall(maps)
    }


def writers(host: Host, matters: Callable[[str], bool]) -> list[Writer]:
    found = []
    for pid in _pids(host):
        with contextlib.suppress(*_GONE):
            process = psutil.Process(pid)
            files = process.open_files()
            paths = sorted({f.path for f in files if f.flags & os.O_ACCMODE and matters(f.path)})
            if paths:
                unit = unit_of(host, pid)
                found.append(Writer(pid=pid, program=process.name(), unit=unit, paths=tuple(paths)))
    return found


def units_with_processes(host: Host) -> dict[str, list[int]]:
    units: dict[str, list[int]] = {}
    for pid in _pids(host):
        with contextlib.suppress(OSError):
            units.setdefault(unit_of(host, pid), []).append(pid)
    return units


def control_groups(host: Host) -> list[str]:
    """Their names at any depth, since a user's own containers lie inside that user's unit."""
    return sorted(
        {name for _, path in _read_each(host, "cgroup") for name in path.strip().split("/")}
    )


def holds_tunnel(host: Host, pid: int) -> bool:
    with contextlib.suppress(OSError):
        return any(
            os.readlink(fd) == "/dev/net/tun" for fd in host.path(f"/proc/{pid}/fd").iterdir()
        )
    return False


def users_of(host: Host, folder: str, by_mount: bool = True) -> list[str]:
    """Other processes that use a file under `folder`, or have their own copy of a mount there."""
    found = []
    own_namespace = _link(host, "self", "ns/mnt")
    for pid, table in _read_each(host, "mountinfo"):
        if pid == os.getpid():
            continue
        links = ["cwd", "root"]
        with contextlib.suppress(OSError):
            links += [f"fd/{fd}" for fd in os.listdir(host.path(f"/proc/{pid}/fd"))]
        mounts_it = (
            by_mount
            and _link(host, pid, "ns/mnt") != own_namespace
            and any(is_within(mount.target, folder) for mount in parse_mountinfo(table))
        )
        if mounts_it or any(is_within(_link(host, pid, link), folder) for link in links):
            found.append(f"{host.read(f'/proc/{pid}/comm').strip()} (process {pid})")
    return found


def _link(host: Host, pid: int | str, name: str) -> str:
    try:
        return os.readlink(host.path(f"/proc/{pid}/{name}"))
    except OSError:
        return ""
