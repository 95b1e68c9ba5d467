"""Everything that a front end can do to a pool from another machine."""

import contextlib
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence

from pydantic import SecretStr

from steps.recover import ACTIONS, snapshots
from steps.recover.audit import audit
from steps.recover.opened import Opened
from steps.recover.run import Recovery, RecoveryState
from steps.recover.system import entered, examined, loader_hook_off
from steps.recover.volumes import close_leftovers
from zinstall.control.runs import require_root
from zinstall.engine.events import EventWriter
from zinstall.engine.machine import StateMachine, new_records
from zinstall.model.command import command
from zinstall.model.errors import BadInput, Refused, SourceLocked
from zinstall.model.event import Event, Listener, Request
from zinstall.model.paths import is_within, is_within_any
from zinstall.model.pools import PoolScan
from zinstall.model.recovery import (
    Action,
    Fault,
    Losses,
    MountOptions,
    Opening,
    RecoveryJournal,
    SystemSnapshot,
    View,
)
from zinstall.model.text import some_of
from zinstall.planner.recovery.opening import choose_pools, may_be_locked, with_aliases
from zinstall.probe.pools import require_zfs, scan_pools
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.lock import try_lock
from zinstall.system.runner import hand_over_terminal

_KERNELS_OWN = ("/dev", "/proc", "/sys")
_RELEASE = "`zinstall recover release` closes it."


class RecoveryControl:
    def __init__(self, host: Host | None = None) -> None:
        self.host = host or Host()
        self.state = RecoveryState(self.host)
        self._passphrases: tuple[SecretStr, ...] = ()
        self._machine: StateMachine[Recovery] | None = None

    def add_passphrase(self, secret: SecretStr) -> None:
        self._passphrases = (secret, *self._passphrases)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        require_root()
        self.state.runtime.mkdir(0o700, parents=True, exist_ok=True)
        if (lock := try_lock(self.state.worker_lock)) is None:
            raise Refused(
                "Another `zinstall recover` is running. Its shell counts too: leave that."
            )
        try:
            yield
        finally:
            os.close(lock)

    def journal(self) -> RecoveryJournal | None:
        """None if nothing is left to release. A reboot releases what was only read."""
        journal = self.state.recovery()
        if journal and journal.opening.boot_id != self.host.boot_id:
            return journal.but(mounted=()) if journal.opening.options.write else None
        return journal

    async def scan(self) -> PoolScan:
        with self._alone():
            return await scan_pools(self.host, self._passphrases)

    async def mount(self, options: MountOptions, listener: Listener) -> Event:
        """Asking again for what is open goes on with it, with any further keys and answers."""
        options = options.but(
            at=os.path.realpath(options.at), key_files=tuple(map(_key_file, options.key_files))
        )
        with self._alone():
            if present := self.journal():
                return await self._perform(self._continued(present, options), "mount", listener)
            view, scan = self._view(options.at), await scan_pools(self.host, self._passphrases)
            pools = choose_pools(scan, options)
            opening = Opening(
                options=options,
                pools=with_aliases(scan, pools),
                volumes=tuple(dict.fromkeys(uuid for pool in pools for uuid in pool.volumes)),
                views=(view,),
                boot_id=self.host.boot_id,
                host_id=zfs.host_id(self.host),
            )
            self.state.set_aside()
            journal = RecoveryJournal(started=time.time(), nodes=(), opening=opening)
            end = await self._perform(journal, "mount", listener)
            if end.outcome == "refused" and not end.question and may_be_locked(scan, pools[0]):
                await self._release(lambda _: None)
                locked = some_of(scan.locked)
                raise SourceLocked(f"{end.text}\nPart of it may lie in {locked}, which is locked.")
            return end

    def _continued(self, journal: RecoveryJournal, options: MountOptions) -> RecoveryJournal:
        opening, pool = journal.opening, journal.opening.pools[0]
        if opening.boot_id != self.host.boot_id:
            raise Refused(f"{pool.name} was left open for writing before a reboot. {_RELEASE}")
        is_same = (options.at, options.write) == (opening.at, opening.options.write)
        is_other_root = opening.root is not None and options.root not in ("", opening.root)
        if options.pool not in (pool.name, pool.guid) or not is_same or is_other_root:
            raise Refused(f"{pool.name} is open under {opening.at}, in another way. {_RELEASE}")
        options = options.but(
            force=options.force or opening.options.force,
            discard_log=options.discard_log or opening.options.discard_log,
            accept_damage=options.accept_damage or opening.options.accept_damage,
        )
        return journal.but(opening=opening.but(options=options))

    def _view(self, at: str, snapshot: str = "") -> View:
        folder = self.host.path(at)
        if not at.isprintable() or is_within_any(at, _KERNELS_OWN):
            raise BadInput(f"{at} cannot be used. Name a plain folder, such as /mnt/recovered.")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise Refused(
                f"{at} is not an empty folder, and mounting there would hide what it has."
            )
        return View(at=at, snapshot=snapshot, is_own_folder=not folder.exists())

    async def _perform(self, journal: RecoveryJournal, action: Action, listener: Listener) -> Event:
        journal = journal.but(action=action, nodes=new_records(ACTIONS[action]))
        self.state.save(journal)
        request, unlogged = Request(source_passphrases=self._passphrases), self.host.runner.log
        with contextlib.closing(EventWriter(self.state.events_path, listener)) as events:
            self.host.runner.log = events.emit
            self._machine = StateMachine(
                ACTIONS[action], Recovery(self.state, journal, request, events)
            )
            try:
                return await self._machine.execute()
            finally:
                self.host.runner.log, self._machine = unlogged, None

    def interrupt(self) -> bool:
        """The result is whether something was under way."""
        if self._machine:
            self._machine.interrupt()
        return self._machine is not None

    @contextlib.asynccontextmanager
    async def _opened(
        self, for_writing: bool = False
    ) -> AsyncIterator[tuple[Opened, RecoveryJournal]]:
        with self._alone():
            journal = self.journal()
            if journal is None or not journal.is_mounted:
                raise Refused("No pool is mounted. Begin with `zinstall recover mount`.")
            if for_writing and not journal.opening.options.write:
                raise Refused("The pool is read-only. Release it, and mount it with --write.")
            await require_zfs(self.host)
            yield Opened(self.host, journal.opening), journal

    async def audit(self, boots_here: bool) -> list[Fault]:
        async with (
            self._opened() as (opened, journal),
            examined(opened, journal.but(boots_here=boots_here)) as recovered,
        ):
            return await audit(recovered)

    async def repair(self, faults: Sequence[Fault], boots_here: bool, listener: Listener) -> Event:
        async with self._opened(for_writing=True) as (_, journal):
            journal = journal.but(faults=tuple(faults), boots_here=boots_here)
            return await self._perform(journal, "repair", listener)

    async def snapshots(self) -> list[SystemSnapshot]:
        async with self._opened() as (opened, journal):
            return await snapshots.list_snapshots(opened, journal)

    async def browse(self, snapshot: str, at: str, listener: Listener) -> Event:
        async with self._opened() as (opened, journal):
            found, opening = (
                await snapshots.find_snapshot(opened, journal, snapshot),
                opened.opening,
            )
            root = f"{(opening.root or '').rpartition('/')[0]}/{found.name}"
            if root in found.datasets:
                raise BadInput(
                    f"{found.name} is a boot environment. Release the pool, and mount it with "
                    f"--root {root}."
                )
            at = os.path.realpath(at)
            if any(is_within(at, view.at) or is_within(view.at, at) for view in opening.views):
                raise BadInput(f"{at} overlaps with what is mounted already. Name another folder.")
            opening = opening.but(views=(*opening.views, self._view(at, found.name)))
            return await self._perform(journal.but(opening=opening), "mount", listener)

    async def losses(self, snapshot: str, destroying: bool = False) -> Losses:
        async with self._opened() as (opened, journal):
            return await snapshots.losses(opened, journal, snapshot, destroying)

    async def roll_back(self, losses: Losses, listener: Listener) -> Event:
        async with self._opened(for_writing=True) as (_, journal):
            swapped = {} if losses.environment else losses.targets
            journal = journal.but(
                going_to=losses.environment.state.path if losses.environment else "",
                rolling_back=tuple(swapped.values()),
                going_back=tuple(swapped),
                destroys_later=losses.destroys,
            )
            return await self._perform(journal, "rollback", listener)

    async def shell(self, argv: Sequence[str] = ()) -> int:
        async with self._opened() as (opened, journal):
            shells = [name for name in ("/bin/bash", "/bin/sh") if opened.system.tree.exists(name)]
            if not journal.opening.root or not shells:
                raise Refused(f"There is no system under {opened.opening.at} to open a shell in.")
            async with entered(opened.system), loader_hook_off(opened):
                return await hand_over_terminal(
                    command(*argv or shells[:1], root=opened.opening.at)
                )

    async def release(self, listener: Listener) -> Event | None:
        """None if nothing was open."""
        with self._alone():
            end = await self._release(listener)
            if end is None or end.outcome == "done":
                await close_leftovers(self.host)
            return end

    async def _release(self, listener: Listener) -> Event | None:
        journal = self.journal()
        end = await self._perform(journal, "release", listener) if journal else None
        if end is None or end.outcome == "done":
            self.state.journal_path.unlink(missing_ok=True)
        return end

    def forget(self) -> None:
        with self._alone():
            self.state.journal_path.unlink(missing_ok=True)


def _key_file(path: str) -> str:
    if not os.path.isfile(path):
        raise BadInput(f"The key file {path} does not exist.")
    return os.path.abspath(path)
