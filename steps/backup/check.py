"""A receive rolls the replica back, so whatever that would destroy is looked for first."""

import hashlib
import time
from collections.abc import Iterable, Sequence

from steps.backup.records import update_replica
from steps.backup.run import BackingUp, EveryTime
from zinstall.engine.node import Waiting
from zinstall.model import zfs_commands
from zinstall.model.backup import CHANGED, KEPT_CANMOUNT, RETIRED, Pair
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.finding import note, warning
from zinstall.model.job import BackupJob
from zinstall.model.journal import Choice, Question
from zinstall.model.paths import enclosing, is_within
from zinstall.model.plan import Plan
from zinstall.model.text import some_of
from zinstall.planner.backup.properties import retirement
from zinstall.planner.backup.replication import (
    losses,
    name_aside,
    namesakes,
    parent_of,
    unrelated,
)


class Check(EveryTime):
    name = "check"
    title = "Check the replica"
    needs = ("pools", "destination")

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        for top in job.tops.values():
            yield zfs_commands.set_properties(
                f"{top}/DATASET", {KEPT_CANMOUNT: "noauto", RETIRED: "on"}
            )
            yield zfs_commands.rename(f"{top}/NAME", f"{top}/NAME_old-TIME")

    async def perform(self, run: BackingUp) -> None:
        top = run.job.name
        if not run.job.far and await run.target.has_booted():
            raise Refused(
                "The backup on this disk has been made to boot, and may hold someone's work. To "
                f"erase it all the same, begin with `zinstall backup --forget {top}`."
            )
        update_replica(run.state, top, job=run.job)
        if run.original.filesystems:
            await run.with_any_key(run.target.unlock)
        pairs = [pair async for pair in run.pairs()]
        keeps_changes = await _is_to_be_kept(run, pairs)
        aside = []
        for pair in pairs:
            paths = unrelated(pair.source, pair.replica)
            paths += [path for path, _ in losses(pair, run.prefix) if keeps_changes]
            await _rename_namesakes(run, pair)
            aside += await _set_aside(run, pair, paths)
        if aside:
            message = f"{some_of(aside)} cannot go on from its last backup, so all is sent anew."
            advice = "The earlier backups of it stay, under a name that ends in _old and the date."
            await run.remember([warning("unrelated", message, advice)])


async def _is_to_be_kept(run: BackingUp, pairs: Sequence[Pair]) -> bool:
    lost = tuple(loss for pair in pairs for _, loss in losses(pair, run.prefix))
    answered = run.take_answer(CHANGED)
    if not lost:
        return False
    # Only the receive discards them, and the question of room can come before that.
    consent = f"discard-{hashlib.sha256(repr(lost).encode()).hexdigest()[:12]}"
    if consent in run.journal.consents:
        return False
    if not answered or answered[0].details != lost:
        raise Waiting(_question(lost))
    if answered[1] == "discard":
        await run.update(consents=run.journal.with_consent(consent).consents)
        await run.remember([note("discarded", f"You had the backup give up {some_of(lost, 20)}.")])
    return answered[1] != "discard"


def _question(lost: tuple[str, ...]) -> Question:
    return Question(
        key=CHANGED,
        text=(
            "The destination holds things that this system does not, and a backup would discard "
            "them. `zinstall abort` ends this run, so that you can look at them first."
        ),
        details=lost,
        choices=(
            Choice(key="keep", text="Keep those datasets under other names, and send them anew"),
            Choice(key="discard", text="Discard them, and make the backup"),
        ),
    )


async def _rename_namesakes(run: BackingUp, pair: Pair) -> None:
    taken = {f"{d.name}@{s.name}" for d in pair.replica.values() for s in d.snapshots}
    for copy, snapshot in namesakes(pair):
        name = f"{copy.name}@{snapshot.name}"
        taken.add(aside := name_aside(name, snapshot.created, taken))
        await run.execute_there(zfs_commands.rename(name, aside))


async def _set_aside(run: BackingUp, pair: Pair, paths: Iterable[str]) -> list[str]:
    """Children go with their parents."""
    chosen, taken = set(paths), {copy.name for copy in pair.replica.values()}
    names = sorted(pair.replica[p].name for p in chosen if not enclosing(parent_of(p), chosen))
    for name in names:
        for inside in (copy for copy in pair.replica.values() if is_within(copy.name, name)):
            if retiring := retirement(inside):
                await run.execute_there(zfs_commands.set_properties(inside.name, retiring))
        await run.execute_there(
            zfs_commands.rename(name, name_aside(name, int(time.time()), taken))
        )
    return names
