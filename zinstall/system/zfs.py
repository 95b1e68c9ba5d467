"""Asking ZFS about pools and datasets."""

import os
import re
from collections.abc import Sequence

from zinstall.model.machine import Member, Pool
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.tree import Tree

POOL_CACHE = "/etc/zfs/zpool.cache"
_KSTAT = "/proc/spl/kstat/zfs"
# Two pairs of a name-value list in x86's native encoding: each has its type, name and value.
_CACHED_POOL = re.compile(rb"\x09\0{3}name\0{4}([^\0]+).*?\x08\0{3}pool_guid\0{7}(.{8})", re.DOTALL)


def module_loaded(host: Host) -> bool:
    return host.path("/sys/module/zfs").is_dir()


async def module_version(host: Host) -> str:
    loaded = host.read("/sys/module/zfs/version").strip()
    return loaded or (await host.attempt("modinfo", "--field=version", "zfs")).out.strip()


def host_id(host: Host) -> int:
    """The one that ZFS stamps on the pools that it imports."""
    chosen = host.read("/sys/module/spl/parameters/spl_hostid").strip()
    return int(chosen or "0") or stored_host_id(Tree(host.root))


def stored_host_id(tree: Tree) -> int:
    """0 if there is no usable one."""
    content = os.fsencode(tree.read("/etc/hostid"))
    return int.from_bytes(content, "little") if len(content) == 4 else 0


def pool_cache(tree: Tree) -> bytes:
    return tree.path(POOL_CACHE).read_bytes() if tree.exists(POOL_CACHE) else b""


def cached_pools(cache: bytes) -> tuple[Pool, ...]:
    """Read without ZFS's tools, which a machine being probed may lack."""
    return tuple(
        Pool(name=name.decode(errors="replace"), guid=str(int.from_bytes(guid, "little")))
        for name, guid in _CACHED_POOL.findall(cache)
    )


def pool_states(host: Host) -> dict[str, str]:
    """Read from the kernel's counters, which answer even when every ZFS command hangs."""
    names = [state.parent.name for state in host.path(_KSTAT).glob("*/state")]
    return {name: host.read(f"{_KSTAT}/{name}/state").strip() for name in names}


def suspended_pools(host: Host) -> list[str]:
    return [name for name, state in pool_states(host).items() if state == "SUSPENDED"]


async def imported_pools(host: Host) -> list[Pool]:
    pools, suspended = [], []
    for name, state in pool_states(host).items():
        if state == "SUSPENDED":
            suspended.append(name)
        elif not name.startswith("$"):  # $import is a pool that is only being looked at
            words = (await host.query("zpool", "list", "-vHPL", name)).split()
            devices = tuple(word for word in words if word.startswith("/dev/"))
            pools.append(
                Pool(name=name, guid=await pool_property(host, name, "guid"), devices=devices)
            )
    return pools + [await _suspended_pool(host, name, pools) for name in suspended]


async def _suspended_pool(host: Host, name: str, others: Sequence[Pool]) -> Pool:
    """Its GUID is empty if that cannot be told. Every device that may be its own is listed."""
    if guid := host.read(f"{_KSTAT}/{name}/guid").strip():
        return Pool(name=name, guid=guid)
    # ZFS has that counter from 2.2 on. udev remembers the labels.
    members = {
        device.path: device.uuid or ""
        for disk in await block.list_disks(host)
        for device in disk.tree()
        if (device.filesystem, device.label) == ("zfs_member", name)
        and device.uuid not in {pool.guid for pool in others}
    }
    guids = set(members.values())
    return Pool(name=name, guid=guids.pop() if len(guids) == 1 else "", devices=tuple(members))


async def pool_members(host: Host, pool: str) -> tuple[Member, ...]:
    by_path, by_guid = [await host.query("zpool", "status", flag, pool) for flag in ("-P", "-g")]
    return parse_members(by_path, by_guid)


def parse_members(by_path: str, by_guid: str) -> tuple[Member, ...]:
    """The devices that hold the pool's data, without its logs, caches and spares."""

    def leaves(status: str) -> list[list[str]]:
        table = re.search(r"(?m)^\tNAME .*\n\t\S.*\n((?:\t +\S.*\n)*)", status + "\n")
        rows = table[1].splitlines() if table else []
        depths = [len(row) - len(row.lstrip()) for row in rows] + [0]
        return [row.split() for n, row in enumerate(rows) if depths[n + 1] <= depths[n]]

    return tuple(
        Member(path=row[row.index("was") + 1] if "was" in row else row[0], guid=guid, state=row[1])
        for row, (guid, *_) in zip(leaves(by_path), leaves(by_guid), strict=False)
    )


def table_rows(listing: str) -> list[list[str]]:
    """Of a listing with -H. A mount point can hold what splitlines takes for a line's end."""
    return [line.split("\t") for line in listing.split("\n") if line]


async def pool_property(host: Host, pool: str, name: str) -> str:
    return (await host.query("zpool", "get", "-Hp", "-o", "value", name, pool)).strip()


async def dataset_property(host: Host, dataset: str, name: str) -> str:
    return (await host.query("zfs", "get", "-Hp", "-o", "value", name, dataset)).strip()


async def list_names(host: Host, kind: str, *pools: str) -> list[str]:
    """The filesystems or snapshots in some pools, oldest first."""
    listing = await host.query(
        "zfs", "list", "-H", "-o", "name", "-s", "createtxg", "-t", kind, "-r", *pools
    )
    return listing.splitlines()
