"""Keeping a run's state in memory, so that the disk that it was on can be made read-only."""

import shutil
from pathlib import Path

from zinstall.engine.node import Run
from zinstall.engine.state import State
from zinstall.model.errors import Failure
from zinstall.model.journal import Journal
from zinstall.system.confined import remove_tree


def _draft(state: State) -> Path:
    return state.aside.with_suffix(".new")


def copy_to_memory(state: State) -> None:
    """The slow part, which can fail for want of room. No pass may run before `move_to_memory`."""
    remove_tree(draft := _draft(state))
    draft.mkdir(0o700)
    try:
        if state.inventories.parent == state.folder:
            shutil.copytree(state.inventories, draft / state.inventories.name)
        for path in (state.journal_path, state.events_path, state.names_in_memory_mark):
            if path.parent == state.folder and path.exists():
                shutil.copy(path, draft)
    except OSError:
        remove_tree(draft)
        raise Failure(
            "/run has no room for zinstall's list of files and its log. "
            "`mount -o remount,size=50% /run` makes more."
        ) from None


def move_to_memory(run: Run[Journal]) -> None:
    log = run.state.events_path
    _draft(run.state).rename(run.state.aside)
    _go_on(run, log)


def move_back(run: Run[Journal]) -> None:
    """The inventories on the disk stay as they were, which only costs the next pass a look."""
    state, log = run.state, run.state.events_path
    if state.aside.exists():
        state.aside.rename(_draft(state))
        _go_on(run, _draft(state) / log.name if log.parent == state.aside else log)
    remove_tree(_draft(state))


def _go_on(run: Run[Journal], log: Path) -> None:
    run.state.save(run.journal)
    if log != run.state.events_path:
        shutil.copy(log, run.state.events_path)
        run.events.go_on_in(run.state.events_path)
