"""What a front end can do with backup disks. A backup is a run with a journal of its own."""

import contextlib
from collections.abc import Callable

from steps.backup.records import BackupState, known_replicas
from zinstall.control.runs import RunControl, new_journal, require_root
from zinstall.engine import launch
from zinstall.model.backup import Replica
from zinstall.model.errors import Damaged, Refused, Unreadable
from zinstall.model.event import Request
from zinstall.model.journal import Journal
from zinstall.model.plan import Plan
from zinstall.planner.storage.erasing import refuse_unconsented
from zinstall.system.host import Host

_DONE_ONCE = ("partition", "pools")


class BackupControl(RunControl):
    def __init__(self, host: Host | None = None) -> None:
        super().__init__(host)
        self.system = RunControl(self.host)
        self.state = BackupState(self.host)

    async def _journal(self, damage: list[str]) -> Journal | None:
        try:
            return self.state.load()
        except Damaged as error:
            raise Damaged(
                f"{error} Whether the last backup finished is not known. `zinstall backup DISK` "
                "finds out from the disks what is left to send, and `zinstall abort` sets the "
                "journal aside."
            ) from None

    def replicas(self) -> tuple[Replica, ...]:
        return known_replicas(self.state)

    async def begin(self, plan: Plan, run_id: str, request: Request) -> None:
        from steps.convert.run import require_live_pools

        require_root()
        journal = new_journal(plan, run_id)
        original = journal.layout.replica_of
        assert original
        if original.is_first_backup:
            await self.system.refuse_unlisted_work(journal.layout)
        with launch.sole_control(self.state):
            refuse_unconsented(journal, await self.system.status())
            if not original.is_first_backup:
                journal = self._onto_known_disk(journal)
            require_live_pools(self.host, journal)
            self.state.begin(journal)
            await self._start(request)

    def _onto_known_disk(self, journal: Journal) -> Journal:
        """With these nodes done, nothing can partition the disk again."""
        known = [r for r in self.replicas() if r.layout.disks == journal.layout.disks]
        if not known:
            raise Refused("This backup disk has been forgotten since the plan was made.")
        for name in _DONE_ONCE:
            journal = journal.with_node(journal.node(name).but(state="done", attempts=1))
        return journal.but(pool_guids=known[0].pool_guids)

    async def abort(
        self, say: Callable[[str], None], wipe: bool = False, even_if_booted: bool = False
    ) -> None:
        from steps.backup import abort
        from steps.common.wipe import wipe as wipe_disks

        async with self._worker_stopped():
            try:
                journal = (await self.existing()).journal
            except Damaged:
                if wipe:
                    raise
                self.state.set_aside("damaged")
                say("The damaged journal is set aside. Its pools may still be imported.")
                return
            if wipe:
                abort.refuse_wiping_backups(self.state, journal)
            with self._logged():
                await abort.abort(self.state, journal, say)
                if wipe:
                    await wipe_disks(self.host, journal.layout, say)
                    name = journal.layout.root_pool.name
                    if any(replica.name == name for replica in self.replicas()):
                        await abort.forget(self.state, name)

    async def forget(self, name: str) -> None:
        from steps.backup import abort

        require_root()
        with launch.sole_control(self.state):
            with contextlib.suppress(Damaged):
                status = await self.status()
                if status and status.resumable and status.journal.layout.root_pool.name == name:
                    await abort.abort(self.state, status.journal, lambda _: None)
            await abort.forget(self.state, name)


async def control_in_charge(main: RunControl) -> RunControl:
    """That of a backup while one is unfinished, unless the system's own run is too.

    A journal that cannot be read counts as unfinished, so that it is what the user hears of.
    """
    require_root()
    backups = BackupControl(main.host)
    if not await _is_unfinished(backups):
        return main
    return main if not backups.state.worker_running and await _is_unfinished(main) else backups


async def _is_unfinished(control: RunControl) -> bool:
    try:
        status = await control.status()
    except Unreadable:
        return True
    return status is not None and (status.running or status.resumable)
