import asyncio
import re
import time

from steps.attach.run import Attaching, new_member
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.errors import Failure
from zinstall.model.event import Progress
from zinstall.model.layout import PoolPlan
from zinstall.model.pools import PoolReport
from zinstall.system import zfs

POLL_SECONDS = 2
# ZFS starts a resilver, and drops a replaced member, a few transaction groups late.
_TRANSACTIONS_IN_FLIGHT = 5


class Resilver(DiskNode[Attaching]):
    name = "resilver"
    title = "Resilver"
    needs = ("pools",)

    async def perform(self, run: Attaching) -> None:
        for pool in run.layout.pools:
            while (status := await _settled_status(run, pool)).is_resilvering:
                await _follow(run, pool)
            member = await new_member(run.host, run.machine, run.layout, pool)
            errors = re.search(r"resilvered .* with ([1-9]\d*) errors", status.scan)
            is_replacing = any(row.name.startswith("replacing-") for row in status.rows)
            if errors or is_replacing or not member or member.state != "ONLINE":
                raise Failure(
                    f"The resilver of {pool.name} did not end well. `zpool status {pool.name}` "
                    f"says more.\n{status.scan}"
                )
            run.note(f"{pool.name} is resilvered.")


async def _settled_status(run: Attaching, pool: PoolPlan) -> PoolReport:
    await run.execute(*[zfs_commands.sync(pool.name)] * _TRANSACTIONS_IN_FLIGHT)
    return await zfs.pool_status(run.host, pool.name)


async def _follow(run: Attaching, pool: PoolPlan) -> None:
    total = int(await zfs.pool_property(run.host, pool.name, "allocated"))
    first: tuple[float, int] | None = None
    while (status := await zfs.pool_status(run.host, pool.name)).is_resilvering:
        share = re.search(r"([\d.]+)% done", status.scan)
        done = min(int(total * float(share[1]) / 100), total) if share else 0
        first = first or (time.monotonic(), done)
        speed = (done - first[1]) / (time.monotonic() - first[0]) if done > first[1] else None
        run.report(
            Progress(activity=f"Resilvering {pool.name}", done=done, total=total, speed=speed)
        )
        await asyncio.sleep(POLL_SECONDS)
