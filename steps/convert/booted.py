"""A system that has booted holds someone's work. Nothing overwrites it unasked or unsaved."""

import time

from steps.convert.run import Conversion
from zinstall.engine.node import Waiting
from zinstall.model.command import command
from zinstall.model.finding import note
from zinstall.model.journal import BOOTED, Choice, Question
from zinstall.model.plan import BOOTED_PROPERTY
from zinstall.planner import commands

_QUESTION = Question(
    key=BOOTED,
    text=(
        "The new system has been booted. Copying again would replace what was done in it with "
        "the state of this old system. `zinstall sync --overwrite-booted` does that, and keeps "
        "the new system's present state in a snapshot."
    ),
    choices=(Choice(key="overwrite", text="Snapshot the new system, then overwrite it"),),
)


async def guard_booted(run: Conversion) -> None:
    if await run.target.has_booted():
        if not run.request.overwrite_booted:
            raise Waiting(_QUESTION)
        await _set_aside(run)
    if run.request.sync_again:
        # Only now, so that a sync that is refused leaves the finished run as it was.
        await run.mount_target()
        await run.update(nodes=run.journal.with_stale_from("copy").nodes)
        if run.private.accepted:
            await run.update(private=run.private.but(accepted=()))  # they get another try
            await run.remember([], replacing=("accepted",))


async def _set_aside(run: Conversion) -> None:
    await run.mount_target()
    name = time.strftime("before-sync-%Y%m%d-%H%M%S")
    await run.execute(*(commands.snapshot(pool, name) for pool in run.layout.pools))
    message = f"What the new system held before the sync is kept in the snapshots @{name}."
    await run.remember(
        [note(name, message, f"Its files are under .zfs/snapshot/{name} in each dataset.")]
    )
    # Neither clock nor inventory can vouch for files that another system has had its hands on.
    run.forget_inventories()
    await run.update(nodes=run.journal.with_stale_from("copy").nodes)
    await run.target.disable_loaders()
    await run.execute(command("zfs", "inherit", BOOTED_PROPERTY, run.layout.root_pool.name))
