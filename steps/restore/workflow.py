from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import Aborting, SystemWorkflow
from zinstall.engine.state import State
from zinstall.model.errors import HoldsWork
from zinstall.model.journal import Journal

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Restore(SystemWorkflow):
    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.restore.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.restore.run import Restoration

        return Restoration

    async def abort(self, state: State, journal: Journal, asked: Aborting) -> None:
        from steps.common.target import Target
        from steps.common.watch import require_live_pools
        from steps.common.wipe import wipe
        from steps.convert.journal_copies import write_copies

        if asked.wipe and journal.has_begun("boot") and not asked.even_if_used:
            raise HoldsWork("The restored system can boot, and may have been worked on since.")
        require_live_pools(state.host, journal)
        ended = journal.but(aborted=True, revision=journal.revision + 1)
        target = Target(state.host, journal.layout, journal.job.disks)
        if journal.has_done("partition") and len(await target.find()) == len(journal.job.disks):
            await target.adopt_imported(journal.pool_guids)
            await target.release()
            await target.open_efi()
            try:
                write_copies(state.host, target, ended)
            finally:
                await target.close_efi()
        state.save(ended)
        if asked.wipe:
            await wipe(state.host, journal.job, asked.say)
