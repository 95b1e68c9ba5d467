"""From a copy that has caught up to a source that is read-only, by way of a reboot."""

import asyncio
import contextlib
import os
import time

from steps.convert.leftovers import record_leftovers
from steps.convert.run import Conversion
from steps.convert.switch import freezing
from steps.convert.switch.arming import get_ready_to_arm
from steps.convert.switch.old_system import note_beginning
from steps.convert.switch.set_up import review_set_up
from zinstall.engine import aside
from zinstall.engine.node import GoBack
from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.event import Event
from zinstall.model.job import Job
from zinstall.model.machine import Mount
from zinstall.model.switch import Switch
from zinstall.model.text import printable
from zinstall.planner.boot.boot_modes import FAILED_BEFORE
from zinstall.planner.source.volumes import source_views
from zinstall.planner.text.progress import progress_text
from zinstall.planner.text.switch import scheduled_text
from zinstall.system import systemd
from zinstall.system.host import Host

# Through the firmware, even where systemd would rather start a loaded kernel or a new root.
REBOOT = command(
    *("env", "SYSTEMCTL_SKIP_AUTO_KEXEC=1", "SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1"),
    *("systemctl", "reboot"),
)
SECONDS_TO_BEGIN = 120
# The shutdown ends the front end at once.
SECONDS_TO_SAY_SO = 3
_PROGRESS_SECONDS = 2


def shutdown_commands(job: Job) -> list[Command]:
    remounts = (freezing.remount(view, "ro") for view in source_views(job.origin).values())
    return [REBOOT, command("swapoff", "SWAP_FILE"), *remounts]


async def shut_down(run: Conversion, switch: Switch) -> None:
    """Returns late in the shutdown, when nothing can write to the source any more."""
    if switch.at and switch.at > time.time():
        await _wait_until(run, switch.at)
        run.outlook.begin_anew()
        raise GoBack("prerequisites")
    if await systemd.is_shutdown_blocked(run.host):
        raise Failure("A program forbids a reboot just now. `systemd-inhibit --list` names it.")
    await freezing.clear_the_way(run)
    await record_leftovers(run)
    await get_ready_to_arm(run)
    failed = await systemd.failed_units(run.host)
    run.target.tree.write(FAILED_BEFORE, "".join(f"{unit}\n" for unit in failed))
    await review_set_up(run)
    if run.set_up is None:
        raise GoBack("copy")
    aside.copy_to_memory(run.state)
    note_beginning(run.host)
    views = freezing.writable_views(run)
    run.scopes.push_async_callback(_unless_armed, run, views)
    await _reboot(run)
    run.release_apt_lock()
    await run.host.attempt("plymouth", "hide-splash")
    run.events.listener = _Console(run.host).show
    run.note("Copying the last changes onto ZFS. The machine restarts by itself.")
    await freezing.freeze(run, views)
    run.is_frozen = True


async def _wait_until(run: Conversion, moment: float) -> None:
    run.release_apt_lock()
    await run.update(switch_at=moment)
    run.events.emit(Event(kind="scheduled", text=scheduled_text(moment)))
    # In short naps, since the clock can be set.
    while (left := moment - time.time()) > 0:
        await asyncio.sleep(min(left, 10))
    await run.update(switch_at=0)
    await run.look_again()
    run.set_ups_made = 0


async def _reboot(run: Conversion) -> None:
    """systemd asks the worker to stop when its turn in the shutdown has come."""
    turn = run.awaited_stop = asyncio.Event()
    try:
        text = "Rebooting. The last changes are copied during the shutdown, as the console shows."
        run.events.emit(Event(kind="rebooting", text=text))
        await asyncio.sleep(SECONDS_TO_SAY_SO)
        await run.execute(REBOOT)
        aside.move_to_memory(run)
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(turn.wait(), SECONDS_TO_BEGIN)
            if await systemd.system_state(run.host) != "stopping":
                raise Failure("The machine did not begin to shut down, so nothing was switched.")
            if turn.is_set():
                return
    finally:
        run.awaited_stop = None


async def _unless_armed(run: Conversion, views: dict[str, Mount]) -> None:
    """The old system goes on, and gets its journal back."""
    if not run.journal.is_switched:
        run.note("The switch is cancelled, and the old system goes on.")
        await freezing.thaw(run, views)
        aside.move_back(run)


class _Console:
    def __init__(self, host: Host) -> None:
        self._path, self._shown = host.path("/dev/console"), 0.0

    def show(self, event: Event) -> None:
        if event.progress and time.monotonic() - self._shown > _PROGRESS_SECONDS:
            self._write(progress_text(event.progress))
        elif event.text and event.kind in ("note", "warning", "end"):
            self._write(event.text)

    def _write(self, text: str) -> None:
        """Opened each time, since a shutdown hangs the terminal up. It must never hold us up."""
        self._shown = time.monotonic()
        flags = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
        with (
            contextlib.suppress(OSError),
            open(self._path, "wb", 0, opener=lambda path, _: os.open(path, flags)) as console,
        ):
            console.write(f"\rzinstall: {printable(text)}\r\n".encode())
