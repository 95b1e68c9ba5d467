"""A system that was booted or written to holds work. Nothing overwrites it unasked or unsaved."""

import time

from steps.common.target import disabling_commands
from steps.convert.later_work import changes_text, written_since_install
from steps.convert.run import Conversion
from steps.convert.switch.arming import stand_down
from steps.convert.switch.set_up import give_up_set_up
from zinstall.engine.node import Waiting
from zinstall.model import zfs_commands
from zinstall.model.command import Command
from zinstall.model.errors import Refused
from zinstall.model.finding import note
from zinstall.model.journal import BOOTED, Choice, Question
from zinstall.model.layout import BOOTED_PROPERTY, Layout
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.planner.boot.boot_modes import is_work
from zinstall.planner.environments.places import state_dataset
from zinstall.system import zfs
from zinstall.system.zfs_diff import Change

_MOST_DETAILS = 2000


def _question(cause: str, changes: list[Change]) -> Question:
    return Question(
        key=BOOTED,
        text=(
            f"The new system {cause}. Copying again would replace what was done in it with "
            "the state of this old system. `zinstall sync --overwrite-booted` does that, and keeps "
            "the new system's present state in a snapshot."
        ),
        details=tuple(map(str, changes[:_MOST_DETAILS])),
        choices=(Choice(key="overwrite", text="Snapshot the new system, then overwrite it"),),
    )


async def guard_booted(run: Conversion) -> None:
    if question := await _work_at_stake(run):
        if not run.request.overwrite_booted:
            raise Waiting(question)
        await _set_aside(run)
    if run.request.sync_again:
        # Only now, so that a sync that is refused leaves the finished run as it was.
        await run.mount_target()
        await run.update(nodes=run.outdating("copy"))
        if run.private.accepted and not run.request.switch:
            await run.update(private=run.private.but(accepted=()))  # they get another try
            await run.remember([], replacing=("accepted",))


async def _work_at_stake(run: Conversion) -> Question | None:
    if await run.target.has_booted():
        await _refuse_other_layout(run)
        return _question("has been booted", [])
    if not await run.target.snapshots("install"):
        return None
    changes = await _changes(run)
    if changes is None:
        return _question("may have been written to: its changes cannot be listed", [])
    if run.origin.switches:
        # A first boot that fell back before any service started has written nothing else.
        changes = [change for change in changes if is_work(change.path)]
    return _question("has been written to since the conversion", changes) if changes else None


async def _refuse_other_layout(run: Conversion) -> None:
    layout = run.layout
    present = await zfs.list_names(run.host, "filesystem", layout.root_pool.name)
    has_environments = state_dataset(layout.root_pool.name) in present
    if has_environments and not (layout.has_environments and layout.environment.root in present):
        raise Refused(
            "The new system has got boot environments that this conversion does not know, so a "
            "copy over it would not boot. Copy single files with `zinstall recover mount`, or "
            "abort this conversion and begin another."
        )


async def _changes(run: Conversion) -> list[Change] | None:
    await run.mount_target()
    return await written_since_install(run.host, run.target, run.layout)


async def _set_aside(run: Conversion) -> None:
    changes = await _changes(run)
    name = time.strftime("before-sync-%Y%m%d-%H%M%S")
    await run.execute(*(commands.snapshot(pool, name) for pool in run.layout.pools))
    named = f" ({changes_text(changes)})" if changes else ""
    message = f"What the new system held before the sync{named} is kept in the snapshots @{name}."
    await run.remember(
        [note(name, message, f"Its files are under .zfs/snapshot/{name} in each dataset.")]
    )
    # Neither clock nor inventory can vouch for files that another system has had its hands on.
    run.forget_inventories()
    await run.update(
        nodes=run.outdating("copy"),
        consents=run.journal.with_consent("overwrite-booted").consents,
    )
    await run.target.disable_loaders()
    if run.origin.hands_over:
        give_up_set_up(run)
        await stand_down(run)
    await run.execute(zfs_commands.inherit(run.layout.root_pool.name, BOOTED_PROPERTY))


def setting_aside_commands(layout: Layout, plan: Plan) -> list[Command]:
    """What `guard_booted` runs once the user has agreed."""
    return [
        *(commands.snapshot(pool, "before-sync-TIME") for pool in layout.pools),
        *disabling_commands(plan),
        zfs_commands.inherit(layout.root_pool.name, BOOTED_PROPERTY),
    ]
