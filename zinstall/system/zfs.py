"""Asking ZFS about pools and datasets."""

from zinstall.model.machine import Pool
from zinstall.system.host import Host

_KSTAT = "/proc/spl/kstat/zfs"


def module_loaded(host: Host) -> bool:
    return host.path("/sys/module/zfs").is_dir()


def pool_states(host: Host) -> dict[str, str]:
    """Read from the kernel's counters, which answer even when every ZFS command hangs."""
    names = [state.parent.name for state in host.path(_KSTAT).glob("*/state")]
    return {name: host.read(f"{_KSTAT}/{name}/state").strip() for name in names}


def suspended_pools(host: Host) -> list[str]:
    return [name for name, state in pool_states(host).items() if state == "SUSPENDED"]


async def imported_pools(host: Host) -> list[Pool]:
    pools = []
    for name, state in pool_states(host).items():
        if state == "SUSPENDED":
            pools.append(Pool(name=name, guid=host.read(f"{_KSTAT}/{name}/guid").strip()))
        elif not name.startswith("$"):  # $import is a pool that is only being looked at
            words = (await host.query("zpool", "list", "-vHPL", name)).split()
            devices = tuple(word for word in words if word.startswith("/dev/"))
            pools.append(
                Pool(name=name, guid=await pool_property(host, name, "guid"), devices=devices)
            )
    return pools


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
