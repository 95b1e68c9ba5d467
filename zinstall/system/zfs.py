"""Asking ZFS about pools and datasets. `model/zfs_commands.py` has what changes them."""

import os
import re
from collections.abc import Sequence
from typing import Literal

from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.machine import Member, Pool
from zinstall.model.pools import PoolReport
from zinstall.system import block
from zinstall.system.host import QUERY_SECONDS, Host
from zinstall.system.tree import Tree
from zinstall.system.zpool_text import parse_reports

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
    states = {name: host.read(f"{_KSTAT}/{name}/state").strip() for name in names}
    return {name: state for name, state in states.items() if state}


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


async def require_answer(host: Host) -> None:
    """Raises unless the tools and the module work together."""
    await host.query("zpool", "version")


async def pool_status(
    host: Host, pool: str, naming: Literal["-P", "-g"] | None = None, seconds: int = QUERY_SECONDS
) -> PoolReport:
    """`naming` has the devices called by their full paths, or by their GUIDs."""
    asking = command("zpool", "status", *filter(None, [naming]), pool)
    text = (await host.runner.run(asking, timeout=seconds, routine=True)).out
    if len(reports := parse_reports(text)) != 1:
        raise Failure(f"`zpool status` gave an answer that cannot be read: {text.strip()[:200]}")
    return reports[0]


async def pool_members(host: Host, pool: str) -> tuple[Member, ...]:
    """The devices that hold the pool's data, without its logs, caches and spares."""
    by_path, by_guid = await pool_status(host, pool, "-P"), await pool_status(host, pool, "-g")
    return tuple(
        Member(path=row.former_path or row.name, guid=same.name, state=row.state)
        for row, same in zip(by_path.data_devices, by_guid.data_devices, strict=False)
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


async def list_columns(host: Host, kind: str, columns: str, *pools: str) -> list[list[str]]:
    """Oldest first."""
    options = ("-Hp", "-t", kind, "-s", "createtxg", "-o", columns, "-r")
    return table_rows(await host.query("zfs", "list", *options, *pools))


async def exists(host: Host, dataset: str) -> bool:
    return (await host.attempt("zfs", "list", dataset)).ok


async def holds(host: Host, snapshot: str) -> list[str]:
    return [row[1] for row in table_rows(await host.query("zfs", "holds", "-H", snapshot))]


async def enabled_features(host: Host, pool: str) -> list[str]:
    rows = table_rows(await host.query("zpool", "get", "-H", "-o", "property,value", "all", pool))
    features = (row for row in rows if row[0].startswith("feature@"))
    return [name.removeprefix("feature@") for name, state in features if state != "disabled"]


async def overridden(host: Host, pool: str, *properties: str) -> set[tuple[str, str]]:
    """The datasets and properties for which a mount option is in force."""
    options = ("-Hr", "-t", "filesystem", "-s", "temporary", "-o", "name,property")
    listing = await host.query("zfs", "get", *options, ",".join(properties), pool)
    return {(row[0], row[1]) for row in table_rows(listing)}


async def key_files(host: Host, *pools: str) -> list[str]:
    options = ("-H", "-r", "-t", "filesystem,volume", "-o", "value")
    places = await host.query("zfs", "get", *options, "keylocation", *pools)
    return re.findall(r"(?m)^file://(/.+)", places)


async def reclaimable(host: Host, snapshots: str) -> int:
    """The bytes that destroying them would free."""
    trial = await host.query("zfs", "destroy", "-nvp", snapshots)
    return sum(map(int, re.findall(r"(?m)^reclaim\t(\d+)$", trial)))


async def stream_size(host: Host, sending: Command) -> int | None:
    """None if it cannot be sent."""
    trial = await host.runner.run(command("zfs", "send", "-nP", *sending.argv[2:]), ok=None)
    sizes = re.findall(r"(?m)\t(\d+)$", trial.out + trial.err)
    return int(sizes[-1] if sizes else 0) if trial.ok else None


async def bytes_used(host: Host, *datasets: str) -> int:
    return sum(
        map(int, (await host.query("zfs", "get", "-Hpo", "value", "used", *datasets)).split())
    )


async def mount_settings(host: Host, pool: str, columns: str) -> list[list[str]]:
    """By name and in words, as zed writes them for zfs-mount-generator."""
    return table_rows(
        await host.query("zfs", "list", "-H", "-t", "filesystem", "-o", columns, "-r", pool)
    )
