from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import SystemWorkflow, Wiping
from zinstall.engine.state import State
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.system_record import Known
from zinstall.model.text import Say

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Convert(SystemWorkflow):
    can_sync = True
    runs_on_zfs = False

    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.convert.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.convert.run import Conversion

        return Conversion

    def first_journal(
        self, state: State, new: Journal, known: Known, last: RunStatus | None
    ) -> Journal:
        from steps.convert.switch.old_system import restore_old_system

        restore_old_system(state.host)
        return super().first_journal(state, new, known, last)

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
            await wipe(state.host, journal.job, say)
