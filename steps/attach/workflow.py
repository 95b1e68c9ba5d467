from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import Say, SystemWorkflow, Wiping
from zinstall.engine.state import State
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.plan import Layout

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Attach(SystemWorkflow):
    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.attach.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.attach.run import Attaching

        return Attaching

    def may_erase_old_system(self, layout: Layout) -> bool:
        return True

    def first_journal(self, state: State, new: Journal, last: RunStatus | None) -> Journal:
        journal = super().first_journal(state, new, last)
        return journal.but(pool_guids=last.journal.pool_guids) if last else journal

    async def abort(self, state: State, journal: Journal, say: Say, wiping: Wiping) -> None:
        from steps.attach.abort import abort
        from steps.common.wipe import wipe

        await abort(state, journal, say)
        if wiping != "no":
            await wipe(state.host, journal.layout, say)
