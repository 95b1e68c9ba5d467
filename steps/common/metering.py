"""The progress of streams, told by the room that they take where they arrive."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence

from zinstall.model.progress import Progress, Report
from zinstall.system import zfs
from zinstall.system.host import Host

# ZFS accounts for what it writes once in each transaction group.
POLL_SECONDS = 5


@contextlib.asynccontextmanager
async def metered(
    report: Report, host: Host, datasets: Sequence[str], activity: str, total: int
) -> AsyncIterator[None]:
    async def follow() -> None:
        before, started, done = await zfs.bytes_used(host, *datasets), time.monotonic(), 0
        while True:
            speed = done / (time.monotonic() - started) if done else None
            report(Progress(activity=activity, done=done, total=total, speed=speed))
            await asyncio.sleep(POLL_SECONDS)
            done = max(0, min(await zfs.bytes_used(host, *datasets) - before, total))

    meter = asyncio.create_task(follow())
    try:
        yield
    finally:
        meter.cancel()
        await asyncio.gather(meter, return_exceptions=True)
