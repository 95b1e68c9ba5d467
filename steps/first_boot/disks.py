"""The disks to rehearse: a finished run's, or those that the user names."""

import os
from collections.abc import Sequence

from steps.common.target import Target
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput, Refused
from zinstall.model.journal import Journal
from zinstall.model.rehearsal import RehearsedDisk
from zinstall.probe.pools import members_of
from zinstall.system import block, zfs
from zinstall.system.host import Host

_QCOW2 = b"QFI\xfb"


def require_exported(journal: Journal) -> None:
    if journal.aborted or not journal.finished or journal.workflow != "convert":
        raise Refused("That needs a conversion that is finished. `zinstall status` shows this one.")


async def disks_of_run(host: Host, journal: Journal) -> tuple[RehearsedDisk, ...]:
    require_exported(journal)
    if journal.layout.disks[0].is_shared:
        raise Refused(
            "A disk that is shared cannot be rehearsed. `zinstall trial` and `zinstall switch` "
            "try the new system once, and fall back to this one."
        )
    disks = (await Target(host, journal.layout, journal.job.disks).disks()).values()
    return tuple([await _idle(host, disk) for disk in disks])


async def named_disks(host: Host, names: Sequence[str], sector: int) -> tuple[RehearsedDisk, ...]:
    paths = [os.path.realpath(name) for name in names]
    if len(set(paths)) < len(paths):
        raise BadInput("A disk is named twice.")
    return tuple([await _named(host, path, sector) for path in paths])


async def _named(host: Host, path: str, sector: int) -> RehearsedDisk:
    if host.path(path).is_file():
        with host.path(path).open("rb") as image:
            is_qcow2 = image.read(len(_QCOW2)) == _QCOW2
        return RehearsedDisk(path=path, format="qcow2" if is_qcow2 else "raw", sector=sector)
    disks = await block.list_disks(host) if host.path(path).is_block_device() else ()
    if disk := next((disk for disk in disks if disk.answers_to(path)), None):
        return await _idle(host, disk)
    raise BadInput(f"{path} is neither a whole disk nor an image file.")


async def _idle(host: Host, disk: Disk) -> RehearsedDisk:
    """One that changes under the virtual machine would fail for no fault of its own."""
    pools = [pool.name for pool in await zfs.imported_pools(host) if members_of([disk], pool.guid)]
    places = [place for device in disk.tree() for place in device.mountpoints]
    if pools or places:
        use = f"its pool {pools[0]} is imported" if pools else f"it is mounted at {places[0]}"
        raise Refused(f"{disk.path} cannot be rehearsed while {use}.")
    # The kernel caches a disk apart from its partitions, through which the pools were written.
    await host.attempt("blockdev", "--flushbufs", disk.path)
    return RehearsedDisk(path=disk.path, bus=disk.bus or "sata", sector=disk.logical_sector or 512)
