from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import Say, SystemWorkflow, Wiping
from zinstall.engine.state import State
from zinstall.model.journal import Journal
from zinstall.model.plan import Layout

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Convert(SystemWorkflow):
    can_sync = True

    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.convert.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.convert.run import Conversion

        return Conversion

    def may_erase_old_system(self, layout: Layout) -> bool:
        return False

    async def abort(self, state: State, journal: Journal, say: Say, wiping: Wiping) -> None:
        from steps.common.wipe import wipe
        from steps.convert.abort import abort
        from steps.convert.later_work import refuse_wiping_work

        if wiping == "even-if-used":
            journal = journal.with_consent("even-if-booted")
        elif wiping == "unless-used":
            await refuse_wiping_work(state.host, journal)
        await abort(state, journal, say)
        if wiping != "no":
            await wipe(state.host, journal.layout, say)
