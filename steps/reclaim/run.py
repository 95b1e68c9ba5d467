"""What the nodes of a reclaim or a growth share during one start of the worker."""

from steps.common import luks
from steps.common.run import DiskNode, DiskRun
from steps.common.system_record import described_by, keep_record
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.job import Job, ReclaimJob
from zinstall.model.journal import Journal
from zinstall.model.layout import TargetDisk
from zinstall.model.machine import Machine
from zinstall.planner.storage.identity import disk_with_table, runs_on
from zinstall.system import block
from zinstall.system.host import Host


def require_converted(machine: Machine, journal: Journal) -> None:
    if not runs_on(machine, described_by(journal).layout):
        raise Refused("This is not the converted system. Boot that, and do it there.")


async def reclaimed_disk(host: Host, job: ReclaimJob) -> Disk:
    await block.settle(host)
    plan = job.reclaiming
    return disk_with_table(await block.list_disks(host), plan.disk, plan.table_uuid)


class Resizing(DiskRun):
    async def open(self) -> None:
        self.require_passphrase()
        self.machine = await self.probe()
        require_converted(self.machine, self.journal)
        if self.job.needs_passphrase:
            in_use = described_by(self.journal).layout.disks[0]
            await luks.check_passphrase(self.host, in_use, self.passphrase)
        await self.inhibit_sleep()

    async def close(self) -> None:
        try:
            keep_record(self.host, self.journal)
        finally:
            await super().close()


class Reclaim(Resizing):
    @property
    def job(self) -> ReclaimJob:
        assert isinstance(self.journal.job, ReclaimJob)
        return self.journal.job

    @property
    def tail(self) -> TargetDisk:
        """The partitions that the pools leave."""
        return self.job.reclaiming.disk

    @property
    def front(self) -> TargetDisk:
        """Those that they move to."""
        return self.job.disks[0]

    async def disk(self) -> Disk:
        return await reclaimed_disk(self.host, self.job)


class MovingNode(DiskNode[Reclaim]):
    """None of these is ever done again once a later one has begun."""

    needs = ()

    def applies(self, job: Job) -> bool:
        return isinstance(job, ReclaimJob) and job.moves
