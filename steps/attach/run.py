"""What the nodes of an attachment share during one start of the worker."""

from steps.common import luks
from steps.common.run import DiskRun
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.job import AttachJob
from zinstall.model.layout import Layout
from zinstall.model.machine import Machine
from zinstall.planner.attach import attach_obstacles
from zinstall.planner.storage.identity import runs_on


def require_converted(machine: Machine, layout: Layout) -> None:
    if not runs_on(machine, layout):
        raise Refused("This is not the system that the disk was being attached to.")


class Attaching(DiskRun):
    @property
    def job(self) -> AttachJob:
        assert isinstance(self.journal.job, AttachJob)
        return self.journal.job

    async def open(self) -> None:
        self.require_passphrase()
        self.machine = await self.probe()
        require_converted(self.machine, self.layout)
        if self.layout.luks:
            # One prompt unlocks all members at boot, so they must share their passphrase.
            is_moved = self.journal.has_begun("detach")
            disk = (self.job.layout_after if is_moved else self.layout).disks[0]
            await luks.check_passphrase(self.host, disk, self.passphrase)
        await self.inhibit_sleep()

    def obstacles(self, machine: Machine, disk: Disk) -> list[str]:
        return attach_obstacles(machine, disk, self.job.attachment.holds_old_system)
