from collections.abc import Iterable

from steps.backup.records import record_replica
from steps.backup.run import BackingUp
from steps.common.pools import create_pools, creating_commands, open_pools, opening_commands
from steps.common.run import DiskNode
from zinstall.model.backup import Replica
from zinstall.model.command import Command
from zinstall.model.plan import Layout, Plan


class Pools(DiskNode[BackingUp]):
    name = "pools"
    title = "Create the pools"
    needs = ("partition",)

    def commands(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        return creating_commands(layout) if plan.erased else opening_commands(layout)

    def commands_if_needed(self, layout: Layout, plan: Plan) -> Iterable[Command]:
        return opening_commands(layout) if plan.erased else ()

    async def is_present(self, run: BackingUp) -> bool:
        await open_pools(
            run, f"To start over: `zinstall backup --forget {run.layout.root_pool.name}`."
        )
        return True

    async def perform(self, run: BackingUp) -> None:
        await create_pools(run)
        # Before the first snapshot, so that the replica carries its own description.
        replica = Replica(layout=run.layout, pool_guids=run.journal.pool_guids)
        record_replica(run.state, replica.name, replica)
