"""Starting and stopping the worker, in a systemd unit of its own where there is systemd."""

import asyncio
import contextlib
import errno
import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import SecretStr

import zinstall
from zinstall.engine.events import EventReader
from zinstall.engine.state import State
from zinstall.model.errors import Failure, Refused
from zinstall.model.event import Request
from zinstall.system.lock import try_lock
from zinstall.system.runner import proxy_settings
from zinstall.system.secrecy import is_more_open

UNIT = "zinstall-worker.service"
START_SECONDS = 120
LEFTOVER_SECONDS = 20
BUSY = "Another zinstall is running. `zinstall` or `zinstall log --follow` shows its progress."
_PROPERTIES = (
    "IgnoreOnIsolate=yes",  # survives `systemctl rescue`
    "KillMode=mixed",  # however the worker ends, no rsync outlives it
    "LimitCORE=0",
)
# Units stop in the reverse of their order. So this one is asked to once the ordinary services and
# the logins have ended, and while the filesystems, the swap and udev are still there.
_FOR_A_SWITCH = (
    "DefaultDependencies=no",
    "Conflicts=shutdown.target",
    "Before=shutdown.target sysinit.target",
    "After=local-fs.target swap.target systemd-udevd.service systemd-journald.service",
    "TimeoutStopSec=infinity",
)


def request_pipe(state: State) -> Path:
    return state.runtime / "request"


@contextlib.contextmanager
def sole_control(state: State, worker_may_run: bool = False) -> Iterator[None]:
    """Held by a front end while it decides on a run and starts or ends it."""
    state.runtime.mkdir(0o700, parents=True, exist_ok=True)
    lock = try_lock(state.runtime / "control.lock")
    if lock is None:
        raise Refused(BUSY)
    try:
        if state.any_worker_running and not (worker_may_run and state.worker_running):
            raise Refused(BUSY)
        yield
    finally:
        os.close(lock)


async def _unit_lives(state: State) -> bool:
    answer = await state.host.attempt("systemctl", "is-active", UNIT)
    return answer.out.strip() in ("active", "activating", "deactivating")


async def start_worker(state: State, request: Request) -> EventReader:
    """Call under `sole_control`. Returns once the worker holds its lock and has the request."""
    deadline = time.monotonic() + LEFTOVER_SECONDS
    while await _unit_lives(state):
        if time.monotonic() > deadline:
            raise Refused(
                "Programs from the last run are stuck, most likely on a disk that went away. "
                "Reboot, then resume."
            )
        await asyncio.sleep(0.3)
    state.create()
    await protect_names(state)
    pipe = request_pipe(state)
    for leftover in (pipe, state.worker_pid):
        leftover.unlink(missing_ok=True)
    os.mkfifo(pipe, 0o600)
    reader = EventReader.from_now(state.events_path)
    try:
        await state.host.query(
            *_detached(state, request),
            # Services with namespaces of their own would otherwise pin the target's mounts.
            *("unshare", "--mount", "--propagation=slave"),
            sys.executable.replace("$", "$$") if state.host.has_systemd else sys.executable,
            *("-P", "-s", "-X", "utf8", "-m", "zinstall", "worker", *state.worker_options),
        )
        await _hand_over(state, pipe, request)
    finally:
        pipe.unlink(missing_ok=True)
    return reader


async def protect_names(state: State) -> None:
    """Before the log is opened, since the worker and its front end must agree on where that is."""
    if (journal := state.load()) is None or journal.workflow != "convert":
        return
    origin = journal.origin
    folders = [str(path) for path in map(state.host.path, origin.copied_mounts) if path.is_dir()]
    if (
        origin.rescue.encrypted
        if origin.rescue
        else await is_more_open(state.host, state.folder, folders)
    ):
        state.keep_names_in_memory()


def _properties(state: State, request: Request) -> tuple[str, ...]:
    if not (request.switch and (journal := state.load())):
        return *_PROPERTIES, "TimeoutStopSec=90"
    mounts = shlex.join(journal.origin.copied_mounts)
    return *_PROPERTIES, *_FOR_A_SWITCH, f"RequiresMountsFor={mounts}"


def _detached(state: State, request: Request) -> tuple[str, ...]:
    libraries = f"PYTHONPATH={Path(zinstall.__file__).parents[1]}"
    if not state.host.has_systemd:
        return "setsid", "--fork", "env", libraries
    return (
        *("systemd-run", "--quiet", "--collect", f"--unit={UNIT}", "--description=zinstall"),
        *(f"--property={setting}" for setting in _properties(state, request)),
        f"--setenv={libraries}",
    )


async def _hand_over(state: State, pipe: Path, request: Request) -> None:
    fields = request.model_dump() | {"proxies": proxy_settings()}
    for attempt in range(START_SECONDS * 10):
        try:
            fd = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            is_time_to_ask = state.host.has_systemd and attempt % 30 == 29
            if error.errno != errno.ENXIO or (is_time_to_ask and not await _unit_lives(state)):
                break
            await asyncio.sleep(0.1)
        else:
            os.set_blocking(fd, True)
            with os.fdopen(fd, "w") as file:
                json.dump(fields, file, default=SecretStr.get_secret_value)
            return
    hint = f" `journalctl -u {UNIT}` may say why." if state.host.has_systemd else ""
    raise Failure(f"The worker did not start.{hint}")


async def stop_worker(state: State) -> None:
    """Ask it to stop. It journals where it was and lets go of the target first."""
    if state.host.has_systemd:
        await state.host.attempt("systemctl", "stop", "--no-block", UNIT)
    elif state.worker_running:
        with contextlib.suppress(OSError, ValueError):
            os.kill(int(state.worker_pid.read_text()), signal.SIGTERM)
