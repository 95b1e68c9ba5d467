"""Keeping a prepared copy's boot set-up through later passes, for as long as it fits."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from steps.common.install_self import own_build
from steps.convert.run import Conversion
from zinstall.engine.formats import encode
from zinstall.engine.node import GoBack
from zinstall.engine.state import read_as
from zinstall.model.errors import Failure, Unreadable
from zinstall.model.paths import STATE_FOLDER, enclosing, nearest, relative
from zinstall.model.switch import SetUp
from zinstall.model.text import printable
from zinstall.model.transfer import Volume
from zinstall.planner.boot.inputs import INPUTS, copy_wins, source_wins
from zinstall.system.files import flush_filesystem
from zinstall.system.threads import Stop, in_thread
from zinstall.system.tree import Tree
from zinstall.transfer.altered import altered_since, copied_parents, copied_stamps, is_as_stamped
from zinstall.transfer.inventory import Inventory, PassState, inventory_path
from zinstall.transfer.record import Stamp

RECORD = f"{STATE_FOLDER}/set-up.json"
MOST_ROUNDS = 3


async def review_set_up(run: Conversion) -> None:
    """Leaves `run.set_up` as the one in the copy if that still fits, and else gives it up."""
    if run.set_up is None:
        with contextlib.suppress(Unreadable):
            run.set_up = read_as(SetUp, run.target.tree.path(RECORD))
    if run.set_up is None or not (cause := await _misfit(run, run.set_up)):
        return
    if run.is_frozen:
        raise Failure(f"{cause} during the shutdown, so the boot set-up no longer fits.")
    if run.set_ups_made >= MOST_ROUNDS:
        raise Failure(f"{cause} each time that the boot was set up. Stop what changes it.")
    run.note(f"{cause}, so the boot is set up again.")
    give_up_set_up(run)
    await run.target.disable_loaders()


def give_up_set_up(run: Conversion) -> None:
    run.set_up = None
    run.end_hold()
    if run.target.tree.exists(RECORD):
        run.target.tree.remove(RECORD)
        flush_filesystem(run.target.tree.path(STATE_FOLDER))


async def _misfit(run: Conversion, set_up: SetUp) -> str | None:
    if set_up.made_by != own_build():
        return "zinstall has changed"
    volumes = {volume.name: volume for volume in await run.volumes()}
    if set_up.exclusions != run.private.selection.exclude:
        return "The list of exclusions has changed"
    for path, stamp in (dict.fromkeys(_inputs(run, volumes)) | set_up.watched).items():
        volume = volumes[nearest(path, volumes)]
        if not is_as_stamped(f"{volume.source}/{relative(path, volume.name)}", stamp):
            return f"{printable(path)} has changed"
    return None


def _not_copied(run: Conversion) -> set[str]:
    return {*run.private.selection.left_out, *run.private.accepted}


def _inputs(run: Conversion, volumes: dict[str, Volume], in_copy: bool = False) -> Iterator[str]:
    not_copied = _not_copied(run)
    for pattern in INPUTS:
        # /lib is a link on most systems, and inventories know only real names.
        top, _, rest = pattern[1:].partition("/")
        real = Tree(Path(volumes["/"].source)).path(f"/{top}").relative_to(volumes["/"].source)
        volume = volumes[nearest(whole := f"/{real}/{rest}", volumes)]
        side = Path(volume.target if in_copy else volume.source)
        for found in side.glob(relative(whole, volume.name)):
            path = volume.shown(str(found.relative_to(side)))
            is_direct = os.path.realpath(found.parent) == str(found.parent)
            if is_direct and not found.is_dir() and not enclosing(path, not_copied):
                yield path


async def record_set_up(run: Conversion) -> None:
    """It is whatever has a later ctime than the set-up's beginning."""
    began, clock = run.set_up_began
    run.set_ups_made += 1
    volumes = {volume.name: volume for volume in await run.volumes()}
    set_up = await in_thread(partial(_describe, run, volumes, began))
    if not PassState.now().has_clock_of(clock):
        run.note("The clock was set meanwhile, so the boot is set up again.")
        raise GoBack("copy")
    # The record must not outlast, in a power cut, what it vouches for.
    for volume in volumes.values():
        flush_filesystem(Path(volume.target))
    run.target.tree.write(RECORD, encode(set_up), 0o600)
    run.set_up = set_up


def _describe(run: Conversion, volumes: dict[str, Volume], began: int, stop: Stop) -> SetUp:
    kept: list[str] = []
    watched: dict[str, Stamp | None] = {}
    inputs = {*_inputs(run, volumes), *_inputs(run, volumes, in_copy=True)}
    not_copied = _not_copied(run)
    for volume in volumes.values():
        with Inventory(inventory_path(run.state.inventories, volume)) as inventory:
            found = map(os.fsdecode, altered_since(volume, inventory, began, stop))
            altered = [path for path in map(volume.shown, found) if not source_wins(path)]
            own = [path for path in inputs if nearest(path, volumes) == volume.name]
            for path in (*altered, *own):
                inside = os.fsencode(relative(path, volume.name))
                stamps: list[tuple[bytes, Stamp | None]] = [*copied_parents(inventory, inside)]
                if path in inputs or not (copy_wins(path) or enclosing(path, not_copied)):
                    stamps += copied_stamps(inventory, inside)
                for name, stamp in stamps:
                    shown = volume.shown(os.fsdecode(name))
                    if shown not in watched or not stamp or stamp[1]:
                        watched[shown] = stamp
            kept += altered
    return SetUp(
        made_by=own_build(),
        exclusions=run.private.selection.exclude,
        kept=tuple(sorted(kept)),
        watched=watched,
    )
