"""What a workflow that sets up disks supplies to the run controller.

Every command loads these, so each method imports the steps that only it needs.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import SecretStr

from steps.common.system_record import has_own_record, keep_record
from zinstall.engine.state import State
from zinstall.model.errors import Damaged
from zinstall.model.job import Job
from zinstall.model.journal import Journal, RunStatus
from zinstall.model.system_record import Known
from zinstall.model.text import Say
from zinstall.planner.storage import erasing
from zinstall.probe.machine import probe_machine
from zinstall.system import block

if TYPE_CHECKING:
    from steps.common.run import DiskNode, DiskRun


class Aborting(NamedTuple):
    """What the user has asked of an abort."""

    say: Say
    wipe: bool = False
    even_if_used: bool = False
    source_passphrases: Sequence[SecretStr] = ()


class DiskWorkflow(ABC):
    state_type: ClassVar[type[State]]
    after_lost_journal: ClassVar[str]
    """What an abort cannot put right without the journal."""
    can_sync: ClassVar[bool] = False
    runs_on_zfs: ClassVar[bool] = True
    """Then the disk that it erases could hold the system from before the conversion."""
    waits_for_last_run: ClassVar[bool] = True
    """Whether an unfinished run has to be resumed or aborted before another begins."""

    @property
    @abstractmethod
    def nodes(self) -> "Sequence[DiskNode[Any]]": ...

    def nodes_for(self, job: Job) -> "Sequence[DiskNode[Any]]":
        return [node for node in self.nodes if node.applies(job)]

    @property
    @abstractmethod
    def run_type(self) -> "type[DiskRun]": ...

    @abstractmethod
    async def find_journal(self, state: State, damage: list[str]) -> Journal | None:
        """What is found damaged on the way is added to `damage`."""

    @abstractmethod
    def first_journal(
        self, state: State, new: Journal, known: Known, last: RunStatus | None
    ) -> Journal:
        """`new`, with what it takes over from earlier runs. `last` is the system's own."""

    @abstractmethod
    async def abort(self, state: State, journal: Journal, asked: Aborting) -> None: ...


class SystemWorkflow(DiskWorkflow):
    """One that changes what the system is on. These share one journal, each replacing the last."""

    state_type = State
    after_lost_journal = "Reboot to get any stopped services back."

    async def find_journal(self, state: State, damage: list[str]) -> Journal | None:
        """From the state folder, or failing that from an attached target."""
        try:
            if journal := state.load():
                return journal
        except Damaged as error:
            damage.append(str(error))
        if not damage and has_own_record(state.host):
            return None  # a restored system must not take its original's run for its own
        from steps.convert import journal_copies

        host, is_own_damaged = state.host, bool(damage)
        searchable = os.geteuid() == 0 and journal_copies.candidates(await block.list_disks(host))
        if searchable and (
            journal := await journal_copies.find_on_disks(
                host, await probe_machine(host, quick=True), damage
            )
        ):
            if damage:
                damage.append("A whole copy on the target's EFI partition is used instead.")
            return journal
        if is_own_damaged:
            damage[0] += (
                " No attached disk has a copy. Attach the target, or put the file back from a "
                "snapshot or a backup. Failing that, `zinstall abort` sets it aside."
            )
        if damage:
            raise Damaged("\n".join(damage))
        return None

    def first_journal(
        self, state: State, new: Journal, known: Known, last: RunStatus | None
    ) -> Journal:
        from steps.convert.left_behind import with_own_output

        keep_record(state.host, last.journal if last else None)
        journal = erasing.with_other_disks_leftovers(new, known)
        if last and last.services_stopped:
            # Otherwise nothing would remember to start them again.
            journal = journal.but(
                stopped_units=last.journal.stopped_units, quiet_boot_id=last.journal.quiet_boot_id
            )
        return with_own_output(state.host, journal)


class ConvertedWorkflow(SystemWorkflow):
    """One that runs on the converted system, and changes the pools that it has."""

    def first_journal(
        self, state: State, new: Journal, known: Known, last: RunStatus | None
    ) -> Journal:
        journal = super().first_journal(state, new, known, last)
        return journal.but(pool_guids=known.system.pool_guids) if known.system else journal
