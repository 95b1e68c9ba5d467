"""A look at the imported pools and their disks that ends even if one of them hangs."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from zinstall.model.command import command
from zinstall.model.disk import Disk
from zinstall.model.errors import Failure
from zinstall.model.health import HealthReport, PoolHealth
from zinstall.model.layout import LABEL_PREFIX
from zinstall.probe.disks import probe_smart
from zinstall.system import block, zfs
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts

ANSWER_SECONDS = 20


async def probe_health(host: Host) -> HealthReport:
    states = {name: s for name, s in sorted(zfs.pool_states(host).items()) if name[0] != "$"}
    disks = await block.list_disks(host) if states else ()
    pools = await asyncio.gather(*(_pool(host, *each, disks) for each in states.items()))
    in_use = [disk for disk in disks if any(disk.path in pool.holders.values() for pool in pools)]
    reports = await asyncio.gather(*(probe_smart(host, disk) for disk in in_use))
    return HealthReport(
        time=time.time(),
        pools=tuple(pools),
        disks=tuple(disk.but(smart=smart) for disk, smart in zip(in_use, reports, strict=True)),
    )


async def probe_status(host: Host, name: str) -> PoolHealth:
    """Only what `zpool status` says. Its -x is no verdict: that also objects to a low ashift."""
    return PoolHealth(**dict(await zfs.pool_status(host, name, "-P")))


async def _pool(host: Host, name: str, state: str, disks: Sequence[Disk]) -> PoolHealth:
    async def ask(*argv: str) -> str:
        return (await host.runner.run(command(*argv, name), timeout=ANSWER_SECONDS)).out

    if state == "SUSPENDED":
        return PoolHealth(name=name, state=state)  # any command on it would hang for good
    try:
        pool = PoolHealth(**dict(await zfs.pool_status(host, name, "-P", ANSWER_SECONDS)))
    except Failure as error:
        return PoolHealth(name=name, state=state, trouble=str(error))
    holders = {
        row.name: disk
        for row in pool.devices
        for disk in disks
        if any(device.answers_to(row.name) for device in disk.tree())
    }
    labels = (part.partition_label or "" for disk in holders.values() for part in disk.children)
    pool = pool.but(
        holders={device: disk.path for device, disk in holders.items()},
        made_by_zinstall=f"{LABEL_PREFIX}rpool" in labels,
        holds_system=any(
            mount.target in ("/", "/boot") and mount.source.partition("/")[0] == name
            for mount in list_mounts(host)
        ),
    )
    with contextlib.suppress(Failure):
        used, available = (await ask("zfs", "list", "-Hpo", "used,available")).split()
        pool = pool.but(used=int(used), available=int(available))
        listing = await ask(
            "zfs", "list", "-Hpro", "name,creation", "-t", "snapshot", "-S", "creation"
        )
        latest, _, created = listing.partition("\n")[0].partition("\t")
        pool = pool.but(
            latest_snapshot=latest, latest_snapshot_time=int(created) if created else None
        )
    return pool
