"""Commands on a suspended pool hang for good, so something else has to notice."""

import asyncio
import time

from steps.common.run import DiskRun
from zinstall.system import zfs

WATCH_SECONDS = 2
# udev takes a partition's link away for a moment whenever it reads the table again.
ABSENT_SECONDS = 15


async def lost_disks(run: DiskRun) -> str:
    """Returns, with their description, once target disks are gone or have stopped answering."""
    last_seen = time.monotonic()
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        in_use, disks = run.target.efi_open, run.layout.disks
        absent = [d for d in disks if not run.host.path(d.partition("rpool").path).exists()]
        if not in_use or not absent:
            last_seen = time.monotonic()
        names = {pool.name for pool in run.layout.pools}
        suspended = in_use and names & set(zfs.suspended_pools(run.host))
        if suspended or time.monotonic() - last_seen > ABSENT_SECONDS:
            return " or ".join(disk.description for disk in absent or disks)
