"""Taking turns with the running system's apt."""

import asyncio
import os

from steps.convert.run import Conversion
from zinstall.model.event import Progress
from zinstall.system.apt import DPKG_LOCK, LISTS_LOCK
from zinstall.system.lock import is_locked, try_lock


async def wait_for_apt(run: Conversion) -> None:
    """Unattended upgrades often start just after a boot."""
    locks = [run.host.path(lock) for lock in (DPKG_LOCK, LISTS_LOCK)]
    while not run.holds_apt_lock and any(map(is_locked, locks)):
        run.report(Progress(activity="Waiting for apt or dpkg to finish"))
        await asyncio.sleep(2)


async def hold_apt_lock(run: Conversion) -> None:
    """A copy of a half-finished upgrade would be broken, so wait for one and allow no other."""
    while not run.holds_apt_lock:
        await wait_for_apt(run)
        if (lock := try_lock(run.host.path(DPKG_LOCK))) is not None:
            run.scopes.callback(os.close, lock)
            run.holds_apt_lock = True
