"""Running fio's tests in a scratch folder, and keeping their results."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from steps.common.tools import install
from zinstall.engine.formats import encode
from zinstall.engine.state import read_as
from zinstall.model.errors import BadInput, Refused, Unreadable
from zinstall.model.paths import nearest
from zinstall.model.speed import WORKLOADS, Measurement, Measurements
from zinstall.planner.text.speed import FULL_SECONDS, QUICK_SECONDS, scratch_size, workload_text
from zinstall.system import zfs
from zinstall.system.confined import remove_tree
from zinstall.system.files import write_atomically
from zinstall.system.fio import fio_command, read_figure
from zinstall.system.host import Host
from zinstall.system.lock import try_lock
from zinstall.system.mounts import list_mounts

RUNS_KEPT = 50
_SCRATCH = "zinstall-scratch-"


def results_path() -> Path:
    """In the home folder, which a conversion copies, unlike zinstall's own."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "zinstall/bench.json")


class BenchControl:
    def __init__(self, host: Host | None = None) -> None:
        self._host = host or Host()

    @property
    def has_fio(self) -> bool:
        return self._host.has_program("fio")

    async def install_fio(self) -> None:
        await install(self._host, ["fio"])

    def saved(self) -> tuple[Measurement, ...]:
        try:
            return (read_as(Measurements, results_path()) or Measurements()).runs
        except Unreadable as error:
            raise BadInput(str(error)) from None

    async def measure(self, folder: str, quick: bool, tell: Callable[[str], None]) -> None:
        if not os.path.isdir(folder):
            raise BadInput(f"{folder} is not a folder.")
        if not self.has_fio:
            raise Refused("fio is not installed. Add --install-missing, or install it yourself.")
        self.saved()  # a damaged file is refused before the wait, not after it
        folder, figures = os.path.realpath(folder), []
        tests = [(workload, fsync) for workload in WORKLOADS for fsync in (False, True)]
        with _scratch_folder(Path(folder)) as scratch:
            run = await self._described(folder, quick)
            for number, (workload, fsync) in enumerate(tests, 1):
                tell(f"Test {number} of {len(tests)}: {workload_text(*workload, fsync)}")
                test = fio_command(scratch, workload, fsync, run.size, run.seconds)
                figures.append(
                    read_figure((await self._host.runner.run(test)).out, workload, fsync)
                )
                for file in scratch.glob("scratch.*") if fsync else ():
                    file.unlink()
        runs = (*self.saved(), run.but(figures=tuple(figures)))
        results_path().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(results_path(), encode(Measurements(runs=_thinned(runs))))

    async def _described(self, folder: str, quick: bool) -> Measurement:
        mounts = {mount.target: mount for mount in list_mounts(self._host) if not mount.covered}
        mount = mounts[nearest(folder, mounts)]
        run = Measurement(
            time=time.time(),
            folder=folder,
            filesystem=mount.filesystem,
            source=mount.source,
            size=scratch_size(shutil.disk_usage(folder).free, quick),
            seconds=QUICK_SECONDS if quick else FULL_SECONDS,
            memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        )
        if mount.filesystem != "zfs":
            return run
        return run.but(
            compression=await zfs.dataset_property(self._host, mount.source, "compression"),
            ignores_fsync=await zfs.dataset_property(self._host, mount.source, "sync")
            == "disabled",
        )


def _thinned(runs: tuple[Measurement, ...]) -> tuple[Measurement, ...]:
    """Of each filesystem apart, so that those from before the conversion stay."""
    return tuple(
        run
        for position, run in enumerate(runs)
        if sum(later.filesystem == run.filesystem for later in runs[position:]) <= RUNS_KEPT
    )


@contextlib.contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Its name is fixed, so that the next run clears up after one that was killed."""
    scratch = parent / f"{_SCRATCH}{os.geteuid()}"
    scratch.mkdir(0o700, exist_ok=True)
    found = scratch.lstat()
    is_own = not scratch.is_symlink() and found.st_uid == os.geteuid() and not found.st_mode & 0o77
    if not is_own or any(not n.startswith(("scratch.", "lock")) for n in os.listdir(scratch)):
        raise Refused(f"{scratch} is in the way, and zinstall did not make it.")
    if (lock := try_lock(scratch / "lock")) is None:
        raise Refused(f"Another `zinstall bench` is running in {parent}.")
    try:
        for leftover in scratch.glob("scratch.*"):
            leftover.unlink()
        yield scratch
    finally:
        remove_tree(scratch)
        os.close(lock)
