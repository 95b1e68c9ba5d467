"""Overwriting what the old system held in the clear."""

import time

from steps.reclaim.run import Reclaim
from zinstall.model.command import Command, command
from zinstall.model.progress import Progress
from zinstall.model.sizes import GIB


def zeroing(device: str, offset: object, length: object) -> Command:
    """A discard alone need not make the data unreadable."""
    stretch = (f"--offset={offset}", f"--length={length}")
    return command("blkdiscard", "--force", "--zeroout", *stretch, device)


def discarding(device: str) -> Command:
    return command("blkdiscard", "--force", device)


async def overwrite(run: Reclaim, device: str, start: int, size: int) -> None:
    """`start` is its place on the disk, and the partitions have to come in that order."""
    first, began = min(max(run.journal.overwritten_to - start, 0), size), time.monotonic()
    for offset in range(first, size, GIB):
        done = min(offset + GIB, size)
        await run.execute(zeroing(device, offset, done - offset))
        await run.host.query("sync", device)
        await run.update(overwritten_to=start + done)
        speed = (done - first) / (time.monotonic() - began)
        run.report(Progress(activity=f"Overwriting {device}", done=done, total=size, speed=speed))
    await run.host.runner.run(discarding(device), ok=None)
