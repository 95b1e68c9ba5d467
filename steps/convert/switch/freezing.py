"""Making the source read-only late in a shutdown: the proof that nothing is left behind."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Mapping

from steps.convert.run import Conversion
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.machine import Mount
from zinstall.model.text import counted, some_of
from zinstall.planner.source.volumes import source_views
from zinstall.system import processes, systemd
from zinstall.system.mount_tree import read_lines
from zinstall.system.threads import in_thread
from zinstall.system.writers import find_writers

# As long as Docker and podman give a container.
SECONDS_TO_END = 10
SECONDS_TO_FREEZE = 30
_STAY_TO_THE_END = ("systemd-journald.service", "systemd-udevd.service")


def remount(place: str, mode: str) -> Command:
    return command("mount", "-o", f"remount,{mode}", place)


def _sources(run: Conversion) -> list[Mount]:
    return [*filter(None, map(run.machine.mount_at, run.origin.copied_mounts))]


def _is_writable(run: Conversion, mount: Mount) -> bool:
    """Its filesystem, whatever this one mount of it allows."""
    lines = read_lines(run.host.read("/proc/self/mountinfo"))
    return any(x.number == mount.number and "rw" in x.filesystem_options for x in lines)


def writable_views(run: Conversion) -> dict[str, Mount]:
    """By zinstall's own mounts, since LVM's tools unmount the others early in a shutdown."""
    views = source_views(run.origin)
    writable = {mount.number: mount for mount in _sources(run) if _is_writable(run, mount)}
    return {views[mount.target]: mount for mount in writable.values()}


def _users_of_deleted_files(run: Conversion) -> set[int]:
    return processes.users_of_deleted_files(run.host, {m.number for m in _sources(run)})


async def clear_the_way(run: Conversion) -> None:
    """Before the reboot: what would keep the source busy, and could not be ended then."""
    host = run.host
    run.require_same_mounts()
    writers = await in_thread(lambda _: find_writers(host, _sources(run)))
    if loops := [writer for writer in writers if writer.pid is None]:
        raise Failure(
            f"The source could not be made read-only, since {loops[0]}. Unmount that, detach it "
            "with `losetup -d`, and switch again."
        )
    outdated = _users_of_deleted_files(run)
    if os.getpid() in outdated:
        raise Failure("An upgrade has replaced files that zinstall runs from. Switch again.")
    if 1 in outdated:
        await run.execute(command("systemctl", "daemon-reexec"))
    units = systemd.units_with_processes(host)
    if stale := [unit for unit in _STAY_TO_THE_END if outdated.intersection(units.get(unit, ()))]:
        await run.execute(command("systemctl", "try-restart", *stale))


async def freeze(run: Conversion, views: Mapping[str, Mount]) -> None:
    """`thaw` undoes it, however far it came."""
    host, mounts = run.host, _sources(run)
    await _end(run, await _left_over(run))
    await host.attempt("journalctl", "--relinquish-var")
    for swap in (swap for swap in run.machine.swaps if swap.is_file):
        await host.runner.run(command("swapoff", swap.path), ok=None)
    deadline = time.monotonic() + SECONDS_TO_FREEZE
    for view, mount in views.items():
        while True:
            result = await host.runner.run(remount(view, "ro"), ok=None)
            if not _is_writable(run, mount):
                break
            writers = await in_thread(lambda _: find_writers(host, mounts))
            holders = {w.pid for w in writers if w.pid} | _users_of_deleted_files(run)
            if time.monotonic() > deadline:
                names = [w.name for w in writers] or [
                    processes.process_name(host, p) for p in holders
                ]
                cause = f"It is held by {some_of(names)}." if names else result.err.strip()
                raise Failure(f"{mount.target} cannot be made read-only. {cause}")
            await _end(run, holders)
            await asyncio.sleep(0.2)


async def thaw(run: Conversion, views: Mapping[str, Mount]) -> None:
    for view in (view for view, mount in views.items() if not _is_writable(run, mount)):
        await run.host.runner.run(remount(view, "rw"), ok=None)


async def _left_over(run: Conversion) -> set[int]:
    """Containers that outlive their engine, and whatever a stopped service has left running."""
    needed = {"", "init.scope", *await systemd.unended_units(run.host)}
    units = systemd.units_with_processes(run.host)
    return {pid for unit, pids in units.items() if unit not in needed for pid in pids}


async def _end(run: Conversion, pids: set[int]) -> None:
    """As systemd would in a moment, and like it, sparing the daemons that storage depends on."""
    host = run.host

    def is_alive(pid: int) -> bool:
        with contextlib.suppress(OSError):
            return host.read(f"/proc/{pid}/cmdline")[:1] not in ("", "@")
        return False

    pids = set(filter(is_alive, pids - {1, os.getpid()}))
    if pids:
        run.note(f"Ending {counted(len(pids), 'process', 'processes')} that still ran.")
    for stop in (signal.SIGTERM, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, stop)
        deadline = time.monotonic() + SECONDS_TO_END
        while (pids := set(filter(is_alive, pids))) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
