import time

from steps.environments import going_back
from steps.recover.environments import store_of
from steps.recover.run import Recovery
from steps.recover.swapping import go_back
from zinstall.engine.node import Node
from zinstall.model import zfs_commands
from zinstall.model.finding import note, warning
from zinstall.planner.recovery.left_states import (
    STAMP,
    left_name,
    left_snapshot,
)


class StartOther(Node[Recovery]):
    name = "environment"
    title = "Choose the boot environment"

    async def perform(self, run: Recovery) -> None:
        if run.journal.going_to and (store := store_of(run.opened, run.journal)):
            rollback = await going_back.weigh(store, run.journal.going_to)
            await going_back.go_to(store, rollback, run.note)
            root = run.opening.at_home(store.pair(rollback.becomes)[0])
            await run.update(opening=run.opening.but(root=root), going_to="")
            advice = f"`zinstall recover rollback {rollback.leaves}` returns to it."
            kept = note("left-state", f"The state that was left is {rollback.leaves}.", advice)
            await run.remember(kept, replacing=kept.code)


class RollBack(Node[Recovery]):
    name = "rollback"
    title = "Roll back"

    async def perform(self, run: Recovery) -> None:
        if not (targets := run.journal.rolling_back):
            return
        unfinished = warning(
            "half-way",
            f"The rollback to @{targets[0].partition('@')[2]} was begun and not finished.",
            "Mount the pool for writing and do it again before the system boots, or its kernel "
            "and modules may not match.",
        )
        await run.remember(unfinished, replacing=unfinished.code)
        if run.journal.destroys_later:
            for snapshot in map(run.opening.here, targets):
                await run.execute(zfs_commands.roll_back(snapshot, destroying_later=True))
        else:
            await _keep_and_go_back(run)
        await run.remember(replacing=unfinished.code)


def _stamp() -> str:
    return time.strftime(STAMP)


async def _keep_and_go_back(run: Recovery) -> None:
    stamp = _stamp()
    snapshots = dict(zip(run.journal.going_back, run.journal.rolling_back, strict=True))
    await go_back(run, snapshots, stamp)
    left = ", ".join(left_name(dataset, stamp) for dataset in snapshots)
    kept = note(
        "left-state",
        f"The state that was left is kept in {left}, with its later snapshots.",
        f"`zinstall recover rollback {left_snapshot(stamp)}` returns to it, and `zfs destroy -r` "
        "frees its room.",
    )
    await run.remember(kept, replacing=kept.code)
