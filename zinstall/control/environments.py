"""Everything that a front end can do with the saved states of the running system."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from steps.boot.running import running_layout
from steps.common.system_record import known
from steps.environments import comparing, going_back, saving, versions
from steps.environments.set_up import set_up
from steps.environments.store import Store
from zinstall.control.guard import renew_own_copy, renewable_system, require_boot_mounts
from zinstall.control.runs import RunControl, require_root
from zinstall.engine import launch
from zinstall.model.command import command
from zinstall.model.environments import Comparison, Rollback, SavedState, Version
from zinstall.model.errors import Refused, Unreadable
from zinstall.model.layout import BootEnvironment
from zinstall.model.recovery import pool_of
from zinstall.model.text import Say
from zinstall.planner.boot.guards import LOADER_UPDATER
from zinstall.planner.environments import places
from zinstall.planner.environments.states import find_state
from zinstall.system import zfs
from zinstall.system.apt import DPKG_LOCK
from zinstall.system.installation import Installation
from zinstall.system.lock import try_lock


class EnvironmentControl:
    def __init__(self, control: RunControl | None = None) -> None:
        self._control = control or RunControl()
        self.host = self._control.host
        self._system = Installation(self.host)

    def _store(self) -> Store:
        """No disk is probed, so that this is quick, and works on a system that is half broken."""
        require_root()
        last = None
        with contextlib.suppress(Unreadable):  # the record will do
            last = self._control.state.load()
        record = known(self.host, last).system
        sources = {m.target: m.source for m in self._system.mounts() if m.filesystem == "zfs"}
        if record is None or pool_of(sources.get("/", "")) != record.layout.root_pool.name:
            raise Refused(
                "This is not a system that zinstall has put on ZFS. For one that is not running, "
                "see `zinstall recover`."
            )
        layout = record.layout
        if stopped := {pool.name for pool in layout.pools} & {*zfs.suspended_pools(self.host)}:
            raise Refused(f"The pool {min(stopped)} has stopped. `zinstall health` says why.")
        require_boot_mounts(layout, sources)
        present = BootEnvironment(sources["/"], sources["/boot"])
        return Store(self._system, record.but(layout=layout.with_environment(present)), present)

    @contextlib.contextmanager
    def _without_apt(self) -> Iterator[None]:
        if (lock := try_lock(self.host.path(DPKG_LOCK))) is None:
            raise Refused("apt or dpkg is running. Wait for its end, and try again.")
        try:
            yield
        finally:
            os.close(lock)

    @property
    def is_enabled(self) -> bool:
        return self._system.tree.exists(places.BEFORE_APT)

    async def states(self) -> list[SavedState]:
        store = self._store()
        async with store.locked():
            return [await store.with_kernel(state) for state in await store.states()]

    async def take(self, name: str | None = None) -> SavedState:
        store = self._store()
        with self._without_apt():
            return await saving.take(store, name)

    async def keep(self, name: str, for_good: bool = True) -> None:
        await saving.keep(self._store(), name, for_good)

    async def destroy(self, name: str, only_check: bool = False) -> list[str]:
        store = self._store()
        with launch.sole_control(self._control.state):
            return await saving.destroy(store, name, only_check)

    async def compare(self, name: str) -> Comparison:
        store = self._store()
        return await comparing.compare(store, find_state(await store.states(), name))

    async def weigh(self, name: str, once: bool = False) -> Rollback:
        return await going_back.weigh(self._store(), name, once)

    async def roll_back(self, rollback: Rollback, say: Say) -> None:
        if rollback.sets_up:
            await self._set_up(say)
        store = self._store()
        if not store.layout.has_environments:
            return  # to the running system, which is all that it has
        with launch.sole_control(self._control.state), self._without_apt():
            if rollback.once:
                # Each disk needs the file in which GRUB notes that the one boot is spent.
                await self.host.runner.run(command(LOADER_UPDATER), ok=None)
            await going_back.go_to(store, rollback, say)

    async def enable(self, say: Say) -> None:
        if not (self._store().is_set_up and self._system.tree.exists(places.MENU)):
            await self._set_up(say)
        self._system.tree.write(places.BEFORE_APT, places.BEFORE_APT_TEXT)

    async def disable(self) -> None:
        self._store().system.tree.remove(places.BEFORE_APT)

    async def _set_up(self, say: Say) -> None:
        system, machine = await renewable_system(self._control)
        record = system.but(layout=running_layout(machine, system))
        with launch.sole_control(self._control.state), self._without_apt():
            # Before the rest, since an older zinstall would undo some of it.
            renew_own_copy(self.host, say)
            await set_up(replace(self._store(), record=record), say)

    async def versions(self, path: str) -> list[Version]:
        require_root()
        return await versions.list_versions(self.host, path)

    async def restore(self, path: str, snapshot: str, to: str | None = None) -> str:
        require_root()
        return await versions.restore(self.host, path, snapshot, to)
