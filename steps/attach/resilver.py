import asyncio
import re
import time

from steps.attach.run import Attaching, new_member
from zinstall.engine.node import Node
from zinstall.model.command import command
from zinstall.model.errors import Failure
from zinstall.model.event import Progress
from zinstall.model.plan import PoolPlan
from zinstall.system import zfs

POLL_SECONDS = 2
# ZFS starts a resilver, and drops a replaced member, a few transaction groups late.
_TRANSACTIONS_IN_FLIGHT = 5
_UNDER_WAY = re.compile(r"resilver in progress|\(resilvering\)|\(awaiting resilver\)")


class Resilver(Node[Attaching]):
    name = "resilver"
    title = "Resilver"

    async def perform(self, run: Attaching) -> None:
        for pool in run.layout.pools:
            while _UNDER_WAY.search(status := await _settled_status(run, pool)):
                await _follow(run, pool)
            member = await new_member(run.host, run.machine, run.layout, pool)
            errors = re.search(r"resilvered .* with ([1-9]\d*) errors", status)
            if errors or not member or member.state != "ONLINE" or "replacing-" in status:
                raise Failure(f"The resilver of {pool.name} did not end well.\n{status.strip()}")
            run.note(f"{pool.name} is resilvered.")


async def _settled_status(run: Attaching, pool: PoolPlan) -> str:
    await run.execute(*[command("zpool", "sync", pool.name)] * _TRANSACTIONS_IN_FLIGHT)
    return await run.host.query("zpool", "status", pool.name)


async def _follow(run: Attaching, pool: PoolPlan) -> None:
    total = int(await zfs.pool_property(run.host, pool.name, "allocated"))
    first: tuple[float, int] | None = None
    while _UNDER_WAY.search(status := await run.host.query("zpool", "status", pool.name)):
        share = re.search(r"([\d.]+)% done", status)
        done = min(int(total * float(share[1]) / 100), total) if share else 0
        first = first or (time.monotonic(), done)
        speed = (done - first[1]) / (time.monotonic() - first[0]) if done > first[1] else None
        run.report(
            Progress(activity=f"Resilvering {pool.name}", done=done, total=total, speed=speed)
        )
        await asyncio.sleep(POLL_SECONDS)
