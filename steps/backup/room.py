"""Freeing room at the destination: no more than needed, and only once the backup would fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from steps.backup.prune import remove, snapshot_lists
from steps.backup.run import BackingUp
from zinstall.engine.node import Waiting
from zinstall.model import zfs_commands
from zinstall.model.backup import COMPLETE, NO_ROOM, Pair
from zinstall.model.finding import note, warning
from zinstall.model.journal import Choice, Question
from zinstall.model.recovery import pool_of
from zinstall.model.text import size_text, some_of
from zinstall.planner.backup import retention
from zinstall.planner.backup.replication import snapshot_name
from zinstall.planner.backup.retention import Removal, lost_datasets, lost_snapshots
from zinstall.system import zfs

# What is due is an estimate, and a receive writes metadata of its own.
_MARGIN = 1.05
_MOST_LISTED = 2000
_TRY = Choice(key="try", text="Remove nothing, and send until it is full")
Picking = Callable[[Pair], Removal]


def _all_lost(pair: Pair) -> Removal:
    return lost_snapshots(pair).plus(lost_datasets(pair))


_DISCARDS: dict[str, tuple[str, Picking]] = {
    "discard-snapshots": ("Destroy the listed snapshots for good", lost_snapshots),
    "discard-datasets": ("Destroy the listed datasets for good", lost_datasets),
    "discard-all": ("Destroy all that is listed for good", _all_lost),
}


class Shortage(NamedTuple):
    pair: Pair
    size: int


async def shortfall(run: BackingUp, pair: Pair, due: int) -> int:
    free = int(await zfs.dataset_property(run.there, pair.replica_pool, "available"))
    return max(round(due * _MARGIN) - free, 0)


async def make_room(run: BackingUp, dues: Sequence[tuple[Pair, int]]) -> None:
    answered = run.take_answer(NO_ROOM)
    shortages = [Shortage(p, size) for p, due in dues if (size := await shortfall(run, p, due))]
    if not shortages or (answered and answered[1] == _TRY.key):
        return
    removals = [await _enough(run, shortage, Removal({})) for shortage in shortages]
    if stuck := [
        shortage for shortage, found in zip(shortages, removals, strict=True) if not found
    ]:
        chosen = iter(await _with_consent(run, stuck, answered))
        removals = [found or next(chosen) for found in removals]
    for (pair, _), removal in zip(shortages, filter(None, removals), strict=True):
        await remove(run.there, pair, removal)
        # ZFS frees in the background.
        await run.execute_there(zfs_commands.wait_until_freed(pool_of(pair.replica_pool)))
        if any(n.startswith(run.prefix) for names in removal.snapshots.values() for n in names):
            message = "The destination was short of room, so it keeps fewer of its earlier backups."
            await run.remember([note("fewer-backups", message)])


async def _enough(run: BackingUp, shortage: Shortage, beside: Removal) -> Removal | None:
    """`beside`, and as few earlier backups as will do. The last whole one always stays."""
    moment = await zfs.dataset_property(run.there, run.job.tops["rpool"], COMPLETE)
    latest = snapshot_name(run.job.tag, int(moment.strip("-") or 0))
    pair, history = shortage.pair, run.original.history
    for kept in range(retention.most_kept(pair, run.prefix, history), 0, -1):
        removal = beside.plus(retention.expired(pair, run.prefix, latest, history, kept))
        if await _frees(run, shortage.pair, removal) >= shortage.size:
            return removal
    return None


async def _frees(run: BackingUp, pair: Pair, removal: Removal) -> int:
    size = sum(pair.replica[path].used for path in retention.topmost(removal))
    for path, names in removal.snapshots.items():
        copy = pair.replica[path]
        for listed in snapshot_lists(copy.name, retention.ranges(copy, names)):
            size += await zfs.reclaimable(run.there, listed)
    return size


async def _with_consent(
    run: BackingUp, stuck: Sequence[Shortage], answered: tuple[Question, str] | None
) -> list[Removal]:
    """For pools in which the earlier backups do not free enough."""
    ways: dict[str, list[Removal]] = {}
    for key, (_, pick) in _DISCARDS.items():
        found = [await _enough(run, shortage, pick(shortage.pair)) for shortage in stuck]
        if all(found) and not (ways and pick is _all_lost):
            ways[key] = list(filter(None, found))

    def lines(key: str) -> list[str]:
        pick = _DISCARDS[key][1]
        return [line for pair, _ in stuck for line in retention.removal_lines(pair, pick(pair))]

    question = _question(stuck, [*ways], [line for key in ways for line in lines(key)])
    if not (answered and answered[1] in ways and answered[0].details == question.details):
        raise Waiting(question)
    message = f"For room, you had the backup give up {some_of(lines(answered[1]), 20)}."
    await run.remember([warning("discarded-for-room", message, "")])
    return ways[answered[1]]


def _question(stuck: Sequence[Shortage], ways: list[str], lines: list[str]) -> Question:
    lack = " and ".join(
        f"{pair.replica_pool} lacks about {size_text(size)}" for pair, size in stuck
    )
    remedy = (
        "It would fit without what is listed, of which the destination has the last copy."
        if ways
        else "Give it more room, or leave something out. `zinstall abort` ends this run."
    )
    if (more := len(lines) - _MOST_LISTED) > 0:
        lines = [*lines[:_MOST_LISTED], f"and {more:,} more"]
    return Question(
        key=NO_ROOM,
        text=(
            f"The backup does not fit: {lack}, and the earlier backups do not free that much. "
            f"Nothing was removed. {remedy}"
        ),
        details=tuple(lines),
        choices=(*(Choice(key=key, text=_DISCARDS[key][0]) for key in ways), _TRY),
    )
