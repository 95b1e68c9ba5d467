"""A new member of a pool that is in use, and waiting until it holds everything."""

import asyncio
import re
import time
from collections.abc import Callable

from steps.common.run import DiskRun
from zinstall.model import zfs_commands
from zinstall.model.errors import Failure
from zinstall.model.layout import PoolPlan, TargetDisk
from zinstall.model.machine import Machine, Member
from zinstall.model.pools import PoolReport
from zinstall.model.progress import Progress
from zinstall.planner.health.scans import is_scrubbing
from zinstall.planner.storage.identity import is_member
from zinstall.system import zfs
from zinstall.system.host import Host

POLL_SECONDS = 2
# ZFS starts a resilver, and drops a replaced member, a few transaction groups late.
_TRANSACTIONS_IN_FLIGHT = 5


async def member_on(
    host: Host, machine: Machine, disk: TargetDisk, pool: PoolPlan
) -> Member | None:
    members = await zfs.pool_members(host, pool.name)
    return next((m for m in members if is_member(machine, m, disk, pool.role)), None)


async def await_resilver(run: DiskRun, pool: PoolPlan) -> None:
    while (status := await _settled_status(run, pool)).is_resilvering:
        await _follow(run, pool, "Resilvering", lambda report: report.is_resilvering)
    member = await member_on(run.host, run.machine, run.job.disks[0], pool)
    errors = re.search(r"resilvered .* with ([1-9]\d*) errors", status.scan)
    is_replacing = any(row.name.startswith("replacing-") for row in status.rows)
    if errors or is_replacing or not member or member.state != "ONLINE":
        raise Failure(
            f"The resilver of {pool.name} did not end well. `zpool status {pool.name}` "
            f"says more.\n{status.scan}"
        )
    run.note(f"{pool.name} is resilvered.")


async def scrub(run: DiskRun, pool: PoolPlan) -> None:
    """Reads every block back from every member."""
    while (await _settled_status(run, pool)).is_resilvering:
        await _follow(run, pool, "Resilvering", lambda report: report.is_resilvering)
    if not is_scrubbing(await zfs.pool_status(run.host, pool.name)):
        await run.execute(zfs_commands.scrub(pool.name))
    await _follow(run, pool, "Scrubbing", is_scrubbing)
    status = await _settled_status(run, pool)
    if not re.search(r"scrub repaired .* with 0 errors", status.scan) or status.state != "ONLINE":
        raise Failure(
            f"The scrub of {pool.name} did not end well. `zpool status -v {pool.name}` says "
            f"more.\n{status.scan}"
        )


async def _settled_status(run: DiskRun, pool: PoolPlan) -> PoolReport:
    await run.execute(*[zfs_commands.sync(pool.name)] * _TRANSACTIONS_IN_FLIGHT)
    return await zfs.pool_status(run.host, pool.name)


async def _follow(
    run: DiskRun, pool: PoolPlan, doing: str, goes_on: Callable[[PoolReport], bool]
) -> None:
    total = int(await zfs.pool_property(run.host, pool.name, "allocated"))
    first: tuple[float, int] | None = None
    while goes_on(status := await zfs.pool_status(run.host, pool.name)):
        share = re.search(r"([\d.]+)% done", status.scan)
        done = min(int(total * float(share[1]) / 100), total) if share else 0
        first = first or (time.monotonic(), done)
        speed = (done - first[1]) / (time.monotonic() - first[0]) if done > first[1] else None
        run.report(Progress(activity=f"{doing} {pool.name}", done=done, total=total, speed=speed))
        await asyncio.sleep(POLL_SECONDS)
