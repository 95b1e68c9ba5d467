"""What has moved in the source since the scan, and so what rsync may have mistaken.

rsync reads by path. A folder that is swapped for another and back leaves no trace on the files in
it, but each rename changes the ctime of that folder and of the one above it.
"""

import os
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from zinstall.transfer.inventory import Inventory, mark_astray, record_copies
from zinstall.transfer.listing import ITSELF, SourceAndTarget
from zinstall.transfer.record import Stamp, stamp_of

_MOST_REMEMBERED = 10_000
_NO_FOLDER = (0, 0)


class _State(NamedTuple):
    has_changed: bool
    may_have_moved: bool


class Motion:
    def __init__(self, sides: SourceAndTarget, inventory: Inventory) -> None:
        self._sides, self._inventory = sides, inventory
        self._states: dict[bytes, _State] = {}
        since = inventory.unsettled_since()
        try:
            above = os.stat(os.path.dirname(sides.source.rstrip(b"/")) or b"/").st_ctime_ns > since
        except OSError:
            above = True
        self._above_top = _State(above, False)

    def may_have_moved(self, folder: bytes) -> bool:
        return self._state(folder).may_have_moved

    def has_moved_on(self, relative: bytes) -> bool:
        folder, name = os.path.split(relative)
        scanned = self._inventory.stamp(relative, ITSELF) or self._inventory.stamp(folder, name)
        return not scanned or scanned != self._stamp(relative) or self.may_have_moved(folder)

    def _stamp(self, relative: bytes) -> Stamp | None:
        try:
            return stamp_of(self._sides.original.stat(relative))
        except OSError:
            return None

    def _state(self, folder: bytes) -> _State:
        if len(self._states) > _MOST_REMEMBERED:
            self._states.clear()
        unknown = []
        while folder and folder not in self._states:
            unknown.append(folder)
            folder = os.path.dirname(folder)
        state = self._states.get(folder) or self._look(folder, self._above_top)
        for each in reversed(unknown):
            state = self._look(each, state)
        return state

    def _look(self, folder: bytes, above: _State) -> _State:
        scanned = self._inventory.stamp(folder, ITSELF)
        # One that the scan could not read has had nothing sent from it.
        has_changed = scanned is not None and scanned != self._stamp(folder)
        state = _State(has_changed, above.may_have_moved or (has_changed and above.has_changed))
        self._states[folder] = state
        return state


def doubt_what_moved(sides: SourceAndTarget, path: Path) -> bool:
    """Has the next pass and the verification read what was sent from there. Whether any was."""
    with Inventory(path) as inventory:
        motion = Motion(sides, inventory)
        moved = [folder for folder in inventory.unsettled() if motion.may_have_moved(folder)]
    return mark_astray(path, moved)


def vouch_for_copies(sides: SourceAndTarget, path: Path, failed: Container[bytes]) -> None:
    """Notes which folders the pass has written to, so that no others can pass for them."""

    def stamp(folder: bytes) -> Stamp:
        try:
            return _NO_FOLDER if folder in failed else stamp_of(sides.copy.stat(folder))
        except OSError:
            return _NO_FOLDER

    record_copies(path, stamp)
