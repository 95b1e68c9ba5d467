import time

from steps.convert.passes import begin_copying, copy_pass
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.planner.wording import downtime_text

MOST_PASSES = 4
SMALL_REMAINDER = 64 * 1024 * 1024


class Copy(Node[Conversion]):
    name = "copy"
    title = "Copy while running"

    async def perform(self, run: Conversion) -> None:
        await begin_copying(run)
        # Each pass catches up with what changed during the last, which shortens the downtime.
        previous = None
        for number in range(1, MOST_PASSES + 1):
            started = time.monotonic()
            size = (await copy_pass(run, f"Live pass {number}")).size
            if size <= SMALL_REMAINDER or (previous and size > previous / 2):
                break
            previous = size
        if not run.layout.rescue:
            run.note(downtime_text(time.monotonic() - started, run.layout.run.verify == "content"))
