from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.common.workflow import Aborting, SystemWorkflow
from zinstall.engine.state import State
from zinstall.model.job import room_of
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.system_record import Known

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

    async def abort(self, state: State, journal: Journal, asked: Aborting) -> None:
        from steps.common.wipe import wipe
        from steps.convert.abort import abort
        from steps.convert.later_work import refuse_wiping_work

        # The room of a shared disk is given back, which wipes the copy.
        is_shared = room_of(journal.job) is not None
        if (asked.wipe or is_shared) and asked.even_if_used:
            journal = journal.with_consent("even-if-booted")
        elif asked.wipe or is_shared:
            await refuse_wiping_work(state.host, journal)
        await abort(state, journal, asked)
        if asked.wipe and not is_shared:
            await wipe(state.host, journal.job, asked.say)
