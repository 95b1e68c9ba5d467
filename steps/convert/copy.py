import time

from steps.convert.passes import begin_copying, compare, copy_pass
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.sizes import parse_size
from zinstall.planner.wording import downtime_text
from zinstall.system.load import low_io_priority

MOST_PASSES = 4
SMALL_REMAINDER = 64 * 1024 * 1024


class Copy(Node[Conversion]):
    name = "copy"
    title = "Copy while running"

    async def perform(self, run: Conversion) -> None:
        await begin_copying(run)
        if run.layout.rescue:
            # The source stands still, and nobody is using the machine.
            await _live_pass(run, 1)
            return
        with low_io_priority():
            await _live_pass(run, 1)
            # Now, so that only later changes are compared while the services are stopped.
            await compare(run)
            seconds = await _catch_up(run)
        run.note(downtime_text(seconds))


async def _catch_up(run: Conversion) -> float:
    """Each pass brings what changed during the last. Returns how long the last one took."""
    previous = None
    for number in range(2, MOST_PASSES + 2):
        started = time.monotonic()
        size = await _live_pass(run, number)
        await compare(run)
        if size <= SMALL_REMAINDER or (previous and size > previous / 2):
            break
        previous = size
    return time.monotonic() - started


async def _live_pass(run: Conversion, number: int) -> int:
    limit = run.layout.run.bandwidth_limit
    return (await copy_pass(run, f"Live pass {number}", parse_size(limit) if limit else None)).size
