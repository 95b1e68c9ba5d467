from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steps.backup.records import BackupState, known_replicas
from steps.common.workflow import Aborting, DiskWorkflow
from zinstall.engine.state import State
from zinstall.model.errors import Damaged, Refused
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.system_record import Known

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Backup(DiskWorkflow):
    state_type = BackupState
    after_lost_journal = "Its pools may still be imported."
    waits_for_last_run = False

    @property
    def nodes(self) -> "Sequence[DiskNode[Any]]":
        from steps.backup.nodes import NODES

        return NODES

    @property
    def run_type(self) -> "type[DiskRun]":
        from steps.backup.run import BackingUp

        return BackingUp

    async def find_journal(self, state: State, damage: list[str]) -> Journal | None:
        try:
            return state.load()
        except Damaged as error:
            raise Damaged(
                f"{error} Whether the last backup finished is not known. `zinstall backup DISK` "
                "finds out from the disks what is left to send, and `zinstall abort` sets the "
                "journal aside."
            ) from None

    def first_journal(
        self, state: State, new: Journal, known: Known, last: RunStatus | None
    ) -> Journal:
        from steps.common.watch import require_live_pools

        if not new.job.disks and known.system:
            return new.but(pool_guids=known.system.pool_guids)
        journal = new if new.job.erases else _onto_known_disk(state, new)
        require_live_pools(state.host, journal)
        return journal

    async def abort(self, state: State, journal: Journal, asked: Aborting) -> None:
        from steps.backup import abort
        from steps.common.wipe import wipe

        if asked.wipe and not journal.job.disks:
            raise Refused("A backup over SSH has no disk to wipe.")
        if asked.wipe:
            abort.refuse_wiping_backups(state, journal)
        await abort.abort(state, journal, asked.say)
        if asked.wipe:
            await wipe(state.host, journal.job, asked.say)
            name = journal.layout.root_pool.name
            if any(replica.name == name for replica in known_replicas(state)):
                await abort.forget(state, name)


def _onto_known_disk(state: State, journal: Journal) -> Journal:
    """With these nodes done, nothing can partition the disk again."""
    known = [r for r in known_replicas(state) if r.job.disks == journal.job.disks]
    if not known:
        raise Refused("This backup disk has been forgotten since the plan was made.")
    for name in ("partition", "pools"):
        journal = journal.with_node(journal.node(name).but(state="done", attempts=1))
    return journal.but(pool_guids=known[0].pool_guids)
