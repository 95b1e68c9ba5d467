from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import SystemWorkflow, Wiping
from zinstall.engine.state import State
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.system_record import Known
from zinstall.model.text import Say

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

    def first_journal(
        self, state: State, new: Journal, known: Known, last: RunStatus | None
    ) -> Journal:
        journal = super().first_journal(state, new, known, last)
        return journal.but(pool_guids=known.system.pool_guids) if known.system else journal

    async def abort(self, state: State, journal: Journal, say: Say, wiping: Wiping) -> None:
        from steps.attach.abort import abort
        from steps.common.wipe import wipe

        await abort(state, journal, say)
        if wiping != "no":
            await wipe(state.host, journal.job, say)
