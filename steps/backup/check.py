"""A receive rolls the replica back, so whatever was done on it is looked for first."""

import time

from steps.backup.run import BackingUp, EveryTime
from zinstall.engine.node import Waiting
from zinstall.model.backup import BEGUN, CHANGED, KEPT_CANMOUNT
from zinstall.model.command import command
from zinstall.model.errors import Refused
from zinstall.model.finding import warning
from zinstall.model.journal import Choice, Question
from zinstall.model.text import some_of
from zinstall.planner.backup.replication import losses, unrelated
from zinstall.system import zfs


class Check(EveryTime):
    name = "check"
    title = "Check the replica"

    async def perform(self, run: BackingUp) -> None:
        top = run.layout.root_pool.name
        if await run.target.has_booted():
            raise Refused(
                "The backup on this disk has been made to boot, and may hold someone's work. To "
                f"erase it all the same, begin with `zinstall backup --forget {top}`."
            )
        begun = await zfs.dataset_property(run.host, top, BEGUN)
        pairs = [pair async for pair in run.pairs()]
        lost = tuple(
            f"{pair.replica_pool}/{loss}"
            for pair in pairs
            for loss in losses(pair.source, pair.replica, run.prefix, int(begun.strip("-") or 0))
        )
        answered = run.take_answer(CHANGED)
        if lost and not (answered and answered[0].details == lost):
            raise Waiting(_question(lost))
        strangers = [
            f"{p.replica_pool}/{path}" for p in pairs for path in unrelated(p.source, p.replica)
        ]
        for name in strangers:
            await _set_aside(run, name)
        if strangers:
            message = f"No snapshot links {some_of(strangers)} to this system, so all is sent anew."
            advice = "The earlier backups of it stay, under a name that ends in _old and the date."
            await run.remember([warning("unrelated", message, advice)])


def _question(lost: tuple[str, ...]) -> Question:
    return Question(
        key=CHANGED,
        text=(
            "The backup disk holds things that this system does not, and a backup would discard "
            "them. `zinstall abort` ends this run, and `zinstall recover` can then open the disk."
        ),
        details=lost,
        choices=(Choice(key="discard", text="Discard them, and make the backup"),),
    )


async def _set_aside(run: BackingUp, name: str) -> None:
    for inside in await zfs.list_names(run.host, "filesystem", name):
        await run.execute(command("zfs", "set", f"{KEPT_CANMOUNT}=noauto", inside))
    await run.execute(command("zfs", "rename", name, name + time.strftime("_old-%Y%m%d-%H%M%S")))
