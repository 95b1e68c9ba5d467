"""Whether ZFS will compile, as far as that is known beforehand, and watching it do so."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path

from steps.convert.run import Conversion
from steps.convert.software.source_apt import refusal
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.paths import STATE_FOLDER
from zinstall.model.progress import Progress, Report
from zinstall.model.sizes import MIB
from zinstall.model.text import counted, duration_text, size_text
from zinstall.planner.storage.pools import parse_version
from zinstall.system.host import Host
from zinstall.system.runner import CommandFailed
from zinstall.system.tree import Tree

MEMORY_PER_JOB = 512 * MIB
TICK_SECONDS = 5
_BUILDS = "/var/lib/dkms/zfs"


def build_obstacle(system: Tree, with_source: Tree, kernel: str) -> str | None:
    """`with_source` holds the files of zfs-dkms."""
    names = [name for name in with_source.names("/usr/src") if re.match(r"zfs-\d", name)]
    if not (name := max(names, key=lambda name: parse_version(name[4:]), default=None)):
        return None
    cannot = f"ZFS {name[4:]} cannot be compiled for the kernel {kernel}"
    most = re.search(r"(?m)^Linux-Maximum:\s*(\S+)", with_source.read(f"/usr/src/{name}/META"))
    if most and parse_version(kernel) > parse_version(most[1]):
        return f"{cannot}: it supports Linux up to {most[1]}."
    is_real_time = "-rt-" in kernel or "CONFIG_PREEMPT_RT=y" in system.read(
        f"/boot/config-{kernel}"
    )
    if is_real_time and "CONFIG_PREEMPT_RT" in with_source.read(f"/usr/src/{name}/dkms.conf"):
        return f"{cannot}, which is a real-time kernel."
    return None


def spare_memory(host: Host) -> int | None:
    sizes = re.findall(r"(?m)^(?:MemAvailable|SwapFree):\s*(\d+)", host.read("/proc/meminfo"))
    return sum(map(int, sizes)) * 1024 if sizes else None


def require_memory(run: Conversion) -> None:
    if (spare := spare_memory(run.host)) is None or spare >= MEMORY_PER_JOB:
        return
    cause = (
        f"Compiling ZFS needs {size_text(MEMORY_PER_JOB)} of memory, and {size_text(spare)} is "
        "free. Stop some programs, or add swap."
    )
    # Swap in the clear could come to hold the pool's passphrase.
    if run.origin.rescue or run.layout.encrypted:
        raise refusal(run, cause)
    swap, root = f"{STATE_FOLDER}/build.swap", run.machine.mount_at("/")
    making = [f"fallocate -l 1G {swap}", f"chmod 600 {swap}", f"mkswap {swap}"]
    if root and root.filesystem == "btrfs":
        making = [f"btrfs filesystem mkswapfile --size 1G {swap}"]
    raise refusal(run, cause, *making, f"swapon {swap}")


def within_memory(host: Host, build: Command) -> Command:
    """DKMS and ZFS's configure script each start a compiler for every processor."""
    spare = spare_memory(host)
    if spare is None or (jobs := max(spare // MEMORY_PER_JOB, 1)) >= (os.cpu_count() or 1):
        return build
    return build.but(argv=("env", f"OMP_NUM_THREADS={jobs}", f"TEST_JOBS={jobs}", *build.argv))


@contextlib.asynccontextmanager
async def watching(report: Report, tree: Tree) -> AsyncIterator[None]:
    """apt says nothing while DKMS works, and little when that fails."""
    ticking = asyncio.create_task(_tick(report, tree, _builds(tree)))
    try:
        yield
    except CommandFailed as error:
        raise _explained(error, tree) from None
    finally:
        ticking.cancel()


async def _tick(report: Report, tree: Tree, leftovers: dict[Path, int]) -> None:
    began = time.monotonic()
    while True:
        await asyncio.sleep(TICK_SECONDS)
        objects = await asyncio.to_thread(_objects_built, tree, leftovers)
        so_far = f"{duration_text(time.monotonic() - began)} so far"
        activity = (
            f"Installing packages, {so_far}"
            if objects is None
            else f"Compiling ZFS, {so_far}, with {counted(objects, 'file')} done"
        )
        report(Progress(activity=activity))


def _builds(tree: Tree) -> dict[Path, int]:
    """DKMS's build folders, with when each last changed. A failed build leaves its folder."""
    with contextlib.suppress(OSError):
        return {build: build.stat().st_ctime_ns for build in tree.path(_BUILDS).glob("*/build")}
    return {}


def _objects_built(tree: Tree, leftovers: dict[Path, int]) -> int | None:
    """The configure script compiles its tests under `build`. None while nothing is being built."""
    for build, _ in _builds(tree).items() - leftovers.items():
        walks = (os.walk(build / part) for part in ("build", "module"))
        return sum(n.endswith(".o") for walk in walks for _, _, names in walk for n in names)
    return None


def _explained(error: CommandFailed, tree: Tree) -> Failure:
    said = error.result.out + error.result.err
    if not (named := re.search(rf"{_BUILDS}/\S+/make\.log", said)):
        return error
    log = tree.read(named[0])
    if "Killed signal" in log:
        return Failure("Compiling ZFS ran out of memory. Stop some programs, or add swap.")
    errors = re.findall(r"(?m)^.*(?:error:|No space left).*", log)[:3] or log.splitlines()[-3:]
    return Failure("\n".join([f"ZFS did not compile. {named[0]} has the details.", *errors]))
