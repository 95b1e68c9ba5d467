from collections.abc import Callable

from steps.common import swap
from steps.common.erase import erase
from steps.common.target import Target
from zinstall.model.errors import Refused
from zinstall.model.job import Job
from zinstall.planner.storage.disks import obstacles
from zinstall.probe.machine import probe_machine
from zinstall.system import block
from zinstall.system.host import Host


async def wipe(host: Host, job: Job, say: Callable[[str], None]) -> None:
    """Clears the disks that an ended run had partitioned: all of them, or none."""
    disks = await Target(host, job.layout, job.disks).disks()
    await swap.stop_array(host, job.layout.but(disks=job.disks))
    machine = await probe_machine(host, quick=True)
    own = {
        partition.guid
        for plan in disks
        for partition in plan.partitions
        if partition.role == "swap"
    }
    for path in (disk.path for disk in disks.values()):
        disk = next((found for found in machine.disks if found.path == path), None)
        if disk is None:
            raise Refused(f"{path} is not wiped: it cannot be examined.")
        # The swap mirror is this run's own, and no reason to spare the disk.
        parts = (c.but(filesystem=None) if c.partition_uuid in own else c for c in disk.children)
        bare = disk.but(children=tuple(parts))
        seen = machine.but(disks=tuple(bare if other is disk else other for other in machine.disks))
        if reasons := obstacles(seen, bare):
            raise Refused(f"{path} is not wiped: it {' and '.join(reasons)}.")
    for plan, disk in (await Target(host, job.layout, job.disks).disks()).items():
        assert not plan.is_shared
        await erase(host, disk)
        await block.settle(host)
        say(f"{disk.path} is wiped of its partitions and pool labels. The data is not overwritten.")
