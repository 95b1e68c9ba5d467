from collections.abc import Iterable

from steps.attach.run import Attaching
from steps.common.members import member_on
from steps.common.run import DiskNode
from zinstall.model import zfs_commands
from zinstall.model.command import Command
from zinstall.model.job import AttachJob
from zinstall.model.plan import Plan
from zinstall.planner import commands
from zinstall.system import block


class Pools(DiskNode[Attaching]):
    name = "pools"
    title = "Join the pools"
    needs = ("initramfs",)

    def commands(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return (commands.join_pool(job, pool) for pool in job.layout.pools)

    def commands_if_needed(self, job: AttachJob, plan: Plan) -> Iterable[Command]:
        return (zfs_commands.online(pool.name, "MEMBER") for pool in job.layout.pools)

    async def is_present(self, run: Attaching) -> bool:
        members = [
            await member_on(run.host, run.machine, run.job.disks[0], p) for p in run.layout.pools
        ]
        return all(member and member.state == "ONLINE" for member in members)

    async def perform(self, run: Attaching) -> None:
        for pool in run.layout.pools:
            await block.settle(run.host)
            member = await member_on(run.host, run.machine, run.job.disks[0], pool)
            if member is None:
                await run.execute(commands.join_pool(run.job, pool))
            elif member.state != "ONLINE":
                await run.execute(zfs_commands.online(pool.name, member.guid))
