"""Finding the disk that a conversion shares, and its partitions, as they are now."""

from steps.common.run import DiskRun
from zinstall.model.disk import BlockDevice, Disk
from zinstall.model.errors import Refused
from zinstall.model.job import Job, room_of
from zinstall.model.room import Place
from zinstall.planner.room.checks import risk_findings
from zinstall.planner.storage.identity import disk_with_table
from zinstall.system import block
from zinstall.system.host import Host


def _among(disks: tuple[Disk, ...], job: Job) -> Disk:
    room = room_of(job)
    assert room
    return disk_with_table(disks, job.disks[0], room.table_uuid, room.gpt_uuid)


async def shared_disk(host: Host, job: Job) -> Disk:
    await block.settle(host)
    return _among(await block.list_disks(host), job)


async def require_no_risk(run: DiskRun) -> Disk:
    """Before each change, since hours or a reboot may lie between them."""
    disk = _among(run.machine.disks, run.job)
    if risk := next(risk_findings(run.machine, disk), None):
        raise Refused(str(risk))
    return await shared_disk(run.host, run.job)


def partition_at(disk: Disk, place: Place) -> BlockDevice:
    if (found := next(filter(place.is_at, disk.partitions), None)) is None:
        raise Refused(f"The partition {place.number} of {disk.path} has moved since the plan.")
    return found
