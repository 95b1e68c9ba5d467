"""Commands on a suspended pool hang for good, so something else has to notice."""

import asyncio
import time

from steps.common.run import DiskRun
from zinstall.model.errors import Refused
from zinstall.model.journal import Journal
from zinstall.system import zfs
from zinstall.system.host import Host

WATCH_SECONDS = 2
# udev takes a partition's link away for a moment whenever it reads the table again.
ABSENT_SECONDS = 15
REBOOT_ADVICE = (
    "ZFS cannot let go of it until a reboot. This system and everything copied so far are "
    "safe. Attach the disk firmly, reboot, and `zinstall resume` goes on. "
    "If the reboot hangs on the "
    "missing disk, give it a few minutes, then switch the machine off."
)


def require_live_pools(host: Host, journal: Journal) -> None:
    """To be asked before any ZFS command, since those would hang."""
    if suspended := set(zfs.suspended_pools(host)) & journal.pool_guids.keys():
        raise Refused(f"The disk of the pool {min(suspended)} stopped answering. {REBOOT_ADVICE}")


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
