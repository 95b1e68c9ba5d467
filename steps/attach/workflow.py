from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import Aborting, ConvertedWorkflow
from zinstall.engine.state import State
from zinstall.model.journal import Journal

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Attach(ConvertedWorkflow):
    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.attach.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.attach.run import Attaching

        return Attaching

    async def abort(self, state: State, journal: Journal, asked: Aborting) -> None:
        from steps.attach.abort import abort
        from steps.common.wipe import wipe

        await abort(state, journal, asked.say)
        if asked.wipe:
            await wipe(state.host, journal.job, asked.say)
