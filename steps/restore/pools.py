from steps.common.pools import (
    NewPools,
    open_pools,
)
from steps.common.run import DiskRun
from zinstall.model.errors import Refused


class Pools(NewPools[DiskRun]):
    async def is_present(self, run: DiskRun) -> bool:
        await open_pools(run, "Run `zinstall abort` and start again.")
        if await run.target.has_booted():
            raise Refused("The restored system has been started. `zinstall abort` ends this run.")
        return True
