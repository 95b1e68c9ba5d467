"""The saved states of one system, which is running or opened by a recovery."""

import asyncio
import contextlib
import fcntl
import os
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass

from zinstall.model import zfs_commands
from zinstall.model.command import Command, command
from zinstall.model.environments import SavedState, Start
from zinstall.model.layout import BootEnvironment, Layout
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.recovery import pool_of
from zinstall.model.system_record import SystemRecord
from zinstall.planner.environments import places, states
from zinstall.planner.environments.states import Half
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.installation import Installation
from zinstall.system.kernels import newest_of
from zinstall.system.mounts import mounted


@contextlib.asynccontextmanager
async def viewed(host: Host, source: str, writable: bool = False) -> AsyncIterator[str]:
    """The folder in which a dataset, a snapshot or a mounted filesystem is, with nothing on it."""
    host.path(RUNTIME_FOLDER).mkdir(0o700, parents=True, exist_ok=True)
    name = os.path.basename(tempfile.mkdtemp(prefix="view-", dir=host.path(RUNTIME_FOLDER)))
    folder = f"{RUNTIME_FOLDER}/{name}"
    options = [*["zfsutil"] * ("@" not in source), "rw" if writable else "ro"]
    how = ("--bind",) if source.startswith("/") else ("-t", "zfs", "-o", ",".join(options))
    try:
        async with mounted(host, source, folder, "--make-private", *how):
            yield folder
    finally:
        with contextlib.suppress(OSError):
            host.path(folder).rmdir()


@dataclass(frozen=True)
class Store:
    system: Installation
    record: SystemRecord
    present: BootEnvironment
    """The one that is mounted, by this machine's names for its pools."""

    @property
    def host(self) -> Host:
        return self.system.host

    @property
    def layout(self) -> Layout:
        return self.record.layout

    @property
    def name(self) -> str:
        return places.name_of(self.present)

    @property
    def parents(self) -> tuple[str, str]:
        """Of the roots, and of the /boots."""
        return places.parents(self.present)

    @property
    def is_set_up(self) -> bool:
        """The present environment's entry for GRUB is the last thing that the set-up writes."""
        return self.layout.has_environments and self.system.tree.exists(places.ENTRY)

    def pair(self, path: str) -> tuple[str, str]:
        roots, boots = self.parents
        return f"{roots}/{path}", f"{boots}/{path}"

    async def run(self, *commands: Command) -> None:
        for each in commands:
            await self.host.runner.run(each)

    async def halves(self) -> tuple[dict[str, Half], dict[str, Half]]:
        """Oldest first."""

        async def below(parent: str) -> dict[str, Half]:
            rows = await zfs.list_columns(self.host, "filesystem,snapshot", states.COLUMNS, parent)
            return states.halves(parent, rows)

        return await below(self.parents[0]), await below(self.parents[1])

    def start(self) -> Start:
        stored = places.parse_start(self.system.tree.read(places.START))
        return stored.but(start=stored.start or self.name)

    async def save_start(self, start: Start) -> None:
        """GRUB does not read the intent log, so the file counts only once its pool is synced."""
        self.system.tree.write(places.START, places.start_text(start))
        await self.run(zfs_commands.sync(pool_of(self.parents[1])))

    async def states(self) -> list[SavedState]:
        return self.states_of(*await self.halves())

    def states_of(self, roots: dict[str, Half], boots: dict[str, Half]) -> list[SavedState]:
        lines = self.system.tree.read(places.OUTGROWN).splitlines()
        outgrown = dict(line.partition("\t")[::2] for line in lines)
        return states.saved_states(roots, boots, self.name, self.start(), outgrown)

    async def with_kernel(self, state: SavedState) -> SavedState:
        """Of one that has no label."""
        if state.kernel or state.why_not:
            return state
        async with self.opened(state.path, half=1) as folder:
            images = self.host.path(folder).glob("vmlinuz-*")
            versions = [image.name.removeprefix("vmlinuz-") for image in images]
        if not versions:
            return state.but(why_not=states.NO_KERNEL)
        return state.but(kernel=newest_of(versions))

    def opened(self, path: str, half: int = 0) -> contextlib.AbstractAsyncContextManager[str]:
        """A state's root dataset alone, or with `half` 1 its /boot."""
        own = self.system.outside(("/", "/boot")[half])
        return viewed(self.host, own if path == self.name else self.pair(path)[half])

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Against the script that apt and the boot run."""
        path = self.host.path(places.LOCK)
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as lock:
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                await asyncio.sleep(0.2)
            yield

    async def refresh_menu(self, *new: str) -> None:
        """Not while locked. A system that is not running does this at its next boot."""
        if self.is_set_up and not self.system.root:
            await self.run(command(places.SCRIPT, "refresh", *new))
