"""The defaults that are the wizard's own, beyond those of an answers file."""

from typing import Any

from screens.session import Session
from zinstall.model.answers import Tuning
from zinstall.model.sizes import short_size
from zinstall.planner.source.mounts import plan_mounts
from zinstall.planner.storage.datasets import optional_places, suggested_record_sizes
from zinstall.planner.storage.memory import suggested_arc_limit

_ARC_LIMIT = "arc-limit"


def take_suggestions(session: Session) -> None:
    """Saved answers mean what they would mean to `convert`, except that they take the switch."""
    machine, answers = session.machine, session.answers
    if not machine.rescue and "quiesce" not in answers.run.model_fields_set:
        session.answer("run", quiesce="switch")
    if session.has_saved_answers:
        return
    if _ARC_LIMIT not in session.suggested and (limit := suggested_arc_limit(machine)):
        session.answer("pool", arc_max=answers.pool.arc_max or short_size(limit))
    unanswered = {"snapshots", "boot_environments"} - answers.upkeep.model_fields_set
    session.answer("upkeep", **dict.fromkeys(unanswered, True))
    mounts = plan_mounts(machine, answers.source)
    suggested = suggested_record_sizes(machine, answers, mounts)
    tunings = {
        place: Tuning(recordsize=size)
        for place, (_, size) in suggested.items()
        if place not in session.suggested and place not in answers.datasets.drop
    }
    session.answer("datasets", tune=tunings | answers.datasets.tune)
    session.suggested |= {_ARC_LIMIT, *suggested}


def change_what_is_copied(session: Session, **source: Any) -> None:
    """A folder that is no longer copied takes the answers about its dataset along."""
    before = _dataset_places(session)
    session.answer("source", **source)
    gone, chosen = before - _dataset_places(session), session.answers.datasets

    def stays(path: str) -> bool:
        return session.machine.folders.get(path, path) not in gone

    session.answer(
        "datasets",
        add=tuple(filter(stays, chosen.add)),
        drop=tuple(filter(stays, chosen.drop)),
        tune={path: tuning for path, tuning in chosen.tune.items() if stays(path)},
    )
    session.suggested -= gone


def _dataset_places(session: Session) -> set[str]:
    machine, answers = session.machine, session.answers
    return set(optional_places(machine, answers, plan_mounts(machine, answers.source)))
