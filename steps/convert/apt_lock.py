"""Taking turns with the running system's apt."""

import asyncio

from steps.convert.run import Conversion
from zinstall.model.progress import Progress
from zinstall.system.apt import DPKG_LOCK, LISTS_LOCK
from zinstall.system.lock import is_locked, try_lock


async def wait_for_apt(run: Conversion) -> None:
    """Unattended upgrades often start just after a boot."""
    locks = [run.host.path(lock) for lock in (DPKG_LOCK, LISTS_LOCK)]
    while run.apt_lock is None and any(map(is_locked, locks)):
        run.report(Progress(activity="Waiting for apt or dpkg to finish"))
        await asyncio.sleep(2)


async def hold_apt_lock(run: Conversion) -> None:
    """A copy of a half-finished upgrade would be broken, so wait for one and allow no other."""
    while run.apt_lock is None:
        await wait_for_apt(run)
        run.apt_lock = try_lock(run.host.path(DPKG_LOCK))
