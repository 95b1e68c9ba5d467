import time
from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.convert.apt_lock import hold_apt_lock
from steps.convert.passes import (
    PROBLEMS,
    begin_copying,
    beginning_commands,
    compare,
    copy_pass,
    pass_commands,
    problem_question,
)
from steps.convert.run import Conversion
from steps.convert.switch.arming import equip_old_system, open_attempt
from steps.convert.switch.set_up import review_set_up
from zinstall.engine.node import Waiting
from zinstall.model.command import Command
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.model.sizes import parse_size
from zinstall.model.text import counted
from zinstall.model.transfer import Difference
from zinstall.planner.source.volumes import plan_volumes
from zinstall.planner.text.wording import downtime_text
from zinstall.system.load import low_io_priority
from zinstall.transfer.inventory import is_proven

MOST_PASSES = 4
SMALL_REMAINDER = 64 * 1024 * 1024


class Copy(DiskNode[Conversion]):
    name = "copy"
    title = "Copy while running"
    needs = ("datasets",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        return pass_commands(job, plan)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return beginning_commands(job, plan)

    async def is_present(self, run: Conversion) -> bool:
        """While the services run, a proof that is lost is made again before they are stopped."""
        if run.origin.switches:
            return False  # the source has run on, and no later node copies while it does
        if run.origin.rescue or run.journal.quiet_boot_id == run.host.boot_id:
            return True
        volumes = plan_volumes(run.job, run.private.selection)
        return all(is_proven(run.state.inventories, volume) for volume in volumes)

    async def perform(self, run: Conversion) -> None:
        await equip_old_system(run)
        if run.request.switch and not run.is_attempt_open:
            await open_attempt(run)
        await begin_copying(run)
        if run.origin.rescue:
            # The source stands still, and nobody is using the machine.
            await _live_pass(run, 1)
            return
        with low_io_priority():
            await _live_pass(run, 1)
            # Now, so that only later changes are compared while the services are stopped.
            faults = await _faults(run)
            if run.origin.switches:
                await hold_apt_lock(run)
                await review_set_up(run)
            seconds = await _catch_up(run, faults)
        run.note(downtime_text(seconds, run.origin.switches))


async def _catch_up(run: Conversion, faults: list[Difference]) -> float:
    """Each pass brings what changed during the last. Returns how long the last one took."""
    previous = None
    for number in range(2, MOST_PASSES + 2):
        started, known = time.monotonic(), {fault.path for fault in faults}
        size = await _live_pass(run, number)
        faults = await _faults(run)
        if lasting := [fault for fault in faults if fault.path in known]:
            text = f"The copy still differs from the source in {counted(len(lasting), 'path')}."
            raise Waiting(problem_question(PROBLEMS, text, lasting))
        if not faults and (size <= SMALL_REMAINDER or (previous and size > previous / 2)):
            break
        previous = size
    return time.monotonic() - started


async def _faults(run: Conversion) -> list[Difference]:
    return [d for d in (await compare(run)).differences if d.path not in run.private.accepted]


async def _live_pass(run: Conversion, number: int) -> int:
    limit = run.origin.run.bandwidth_limit
    return (await copy_pass(run, f"Live pass {number}", parse_size(limit) if limit else None)).size
