from collections.abc import Iterable
from functools import partial

from steps.backup.records import record_replica
from steps.backup.run import BackingUp
from steps.common import luks
from steps.common.pools import create_pools, creating_commands, open_pools, opening_commands
from steps.common.run import DiskNode
from zinstall.model.backup import Replica
from zinstall.model.command import Command
from zinstall.model.job import BackupJob
from zinstall.model.plan import Plan


class Pools(DiskNode[BackingUp]):
    name = "pools"
    title = "Create the pools"
    needs = ("partition",)

    def applies(self, job: BackupJob) -> bool:
        return not job.far

    def commands(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        return creating_commands(job) if plan.erased else opening_commands(job)

    def commands_if_needed(self, job: BackupJob, plan: Plan) -> Iterable[Command]:
        return opening_commands(job) if plan.erased else ()

    async def is_present(self, run: BackingUp) -> bool:
        await run.with_any_key(partial(luks.unlock, run.host, run.job))
        await open_pools(
            run, f"To start over: `zinstall backup --forget {run.layout.root_pool.name}`."
        )
        return True

    async def perform(self, run: BackingUp) -> None:
        await create_pools(run)
        # Before the first snapshot, so that the replica carries its own description.
        replica = Replica(job=run.job, pool_guids=run.journal.pool_guids)
        record_replica(run.state, replica.name, replica)
