from steps.common.pools import create_pools, open_pools
from steps.convert.booted import guard_booted
from steps.convert.run import Conversion
from zinstall.engine.node import Node
from zinstall.model.errors import Refused
from zinstall.system import zfs


class Pools(Node[Conversion]):
    name = "pools"
    title = "Create the pools"

    async def is_present(self, run: Conversion) -> bool:
        await open_pools(run, "Run `zinstall abort` and start again.")
        if len(await zfs.pool_members(run.host, run.layout.root_pool.name)) > len(run.layout.disks):
            raise Refused(
                "A disk was attached to the new system's pools, so this run no longer describes "
                "them, and cannot copy onto them."
            )
        await guard_booted(run)
        return True

    async def perform(self, run: Conversion) -> None:
        await create_pools(run)
        await guard_booted(run)
