from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import Aborting, ConvertedWorkflow
from zinstall.engine.state import State
from zinstall.model.journal import Journal

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Grow(ConvertedWorkflow):
    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.reclaim import growing

        return (growing.Grow(),)

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.reclaim.run import Resizing

        return Resizing

    async def abort(self, state: State, journal: Journal, asked: Aborting) -> None:
        from steps.reclaim.abort import abort

        await abort(state, journal, asked.say)


class Reclaim(Grow):
    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.reclaim.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.reclaim import run

        return run.Reclaim
