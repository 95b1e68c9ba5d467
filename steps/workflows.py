"""The workflows that set up disks, by the name that a journal gives them."""

from steps.attach.workflow import Attach
from steps.backup.workflow import Backup
from steps.common.workflow import DiskWorkflow
from steps.convert.workflow import Convert
from steps.reclaim.workflow import Grow, Reclaim
from steps.restore.workflow import Restore
from zinstall.model.job import Workflow
from zinstall.model.plan import Plan, Stage

WORKFLOWS: dict[Workflow, DiskWorkflow] = {
    "convert": Convert(),
    "attach": Attach(),
    "backup": Backup(),
    "restore": Restore(),
    "reclaim": Reclaim(),
    "grow": Grow(),
}


def stages_of(plan: Plan) -> list[Stage]:
    """Each node's commands, as the review shows them."""
    if (job := plan.job) is None:
        return []
    return [
        Stage(
            node=node.name,
            commands=tuple(node.commands(job, plan)),
            if_needed=tuple(node.commands_if_needed(job, plan)),
        )
        for node in WORKFLOWS[job.workflow].nodes_for(job)
    ]
