from collections.abc import Iterable

from steps.common.run import DiskNode
from steps.convert.passes import (
    PROBLEMS,
    begin_copying,
    beginning_commands,
    copy_pass,
    pass_commands,
    problem_question,
)
from steps.convert.run import Conversion
from steps.convert.switch.set_up import review_set_up
from zinstall.engine.node import Waiting
from zinstall.model.command import Command
from zinstall.model.job import Job
from zinstall.model.plan import Plan
from zinstall.model.transfer import Difference
from zinstall.transfer.inventory import file_time

TRIES = 3


class FinalCopy(DiskNode[Conversion]):
    name = "final-copy"
    title = "Copy the last changes"
    needs = ("quiesce",)

    def commands(self, job: Job, plan: Plan) -> Iterable[Command]:
        return () if job.origin.switches else pass_commands(job, plan)

    def commands_if_needed(self, job: Job, plan: Plan) -> Iterable[Command]:
        return (pass_commands if job.origin.switches else beginning_commands)(job, plan)

    async def perform(self, run: Conversion) -> None:
        if run.only_prepares:
            return
        await (review_set_up if run.is_frozen else begin_copying)(run)
        for _ in range(TRIES):
            await run.update(final_pass_began=file_time() / 10**9)
            result = await copy_pass(run, "Final pass")
            if not result.vanished and not result.changing:
                return
        vanished = (
            Difference(path=p, what="vanished while it was copied") for p in result.vanished
        )
        problems = [*vanished, *result.changing]
        text = "Files keep changing, so something is still writing. Stop it, or exclude its folder."
        raise Waiting(problem_question(PROBLEMS, text, problems))
