"""A plan's commands, for people and for programs."""

from collections.abc import Iterable

from steps.workflows import stages_of
from zinstall.cli.console.output import say
from zinstall.model.plan import Plan, Stage
from zinstall.planner.room.pictures import picture_line
from zinstall.planner.text.wording import stage_lines


def plan_document(plan: Plan) -> dict[str, object]:
    return plan.model_dump() | {"stages": [stage.model_dump() for stage in stages_of(plan)]}


def say_stages(stages: Iterable[Stage]) -> None:
    for stage in stages:
        say("\n".join([f"\n{stage.node}", *(f"  {line}" for line in stage_lines(stage))]))


def say_pictures(plan: Plan) -> None:
    for picture in plan.pictures:
        say(picture_line(picture))
