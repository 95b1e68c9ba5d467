"""The one place that starts programs."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

from zinstall.model.command import Command
from zinstall.model.errors import Failure

if TYPE_CHECKING:
    from zinstall.model.event import Event

# The last is NixOS's, for rescue systems.
PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin:/run/current-system/sw/bin"
ENVIRONMENT = {
    "PATH": PATH,
    "LC_ALL": "C.UTF-8",
    "HOME": "/root",
    "DEBIAN_FRONTEND": "noninteractive",
    "SYSTEMD_PAGER": "",
}
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
NOT_FOUND = 127
LOGGED_BYTES = 256 * 1024
KEPT_BYTES = 32 * 1024 * 1024
GRACE_SECONDS = 3
PROGRESS_SECONDS = 0.1
_PIPE_BYTES = 1024 * 1024
# Without this a killed worker's children would go on writing.
_MORTAL = ("setpriv", "--pdeathsig", "TERM", "--")

Sink = Callable[[bytes], None]


@dataclass(frozen=True)
class Result:
    status: int
    out: str = ""
    err: str = ""

    @property
    def ok(self) -> bool:
        return self.status == 0


class CommandFailed(Failure):
    def __init__(self, command: Command, result: Result) -> None:
        last_words = "\n".join((result.err.strip() or result.out.strip()).splitlines()[-8:])
        super().__init__(f"`{command}` ended with status {result.status}.\n{last_words}".strip())
        self.result = result


def proxy_settings() -> dict[str, str]:
    """For apt. They can hold a password, so they are never part of a command."""
    return {name: os.environ[name] for name in _PROXIES if name in os.environ}


def find_program(name: str) -> str | None:
    return shutil.which(name, path=PATH)


class Runner:
    def __init__(self, log: Callable[["Event"], None] = lambda _: None) -> None:
        self.log = log

    async def run(
        self,
        command: Command,
        *,
        ok: Collection[int] | None = (0,),
        stdin: bytes = b"",
        timeout: float | None = None,
        on_output: Sink | None = None,
        routine: bool = False,
    ) -> Result:
        """Run to the end. `ok=None` takes any status; `on_output` takes over standard output."""
        self.log(_event(kind="command", text=str(command), argv=command.words))
        started, status = time.monotonic(), None
        try:
            async with asyncio.timeout(timeout):
                result = await self._execute(command, stdin, on_output, routine)
            status = result.status
        except TimeoutError:
            raise Failure(f"`{command}` gave no answer within {timeout:.0f} s.") from None
        finally:
            seconds = round(time.monotonic() - started, 3)
            self.log(_event(kind="exit", argv=command.words, status=status, seconds=seconds))
        if ok is not None and result.status not in ok:
            raise CommandFailed(command, result)
        return result

    async def pipe(self, *commands: Command) -> None:
        """Runs them together, each reading what the one before it writes. All must succeed."""
        for each in commands:
            self.log(_event(kind="command", text=str(each), argv=each.words))
        started, results = time.monotonic(), list[Result]()
        try:
            results = await self._execute_together(commands)
        finally:
            seconds = round(time.monotonic() - started, 3)
            for each, result in itertools.zip_longest(commands, results):
                status = result.status if result else None
                self.log(_event(kind="exit", argv=each.words, status=status, seconds=seconds))
        for each, result in reversed([*zip(commands, results, strict=True)]):
            if not result.ok:
                raise CommandFailed(each, result)

    async def _execute_together(self, commands: Sequence[Command]) -> list[Result]:
        """Each result has the complaints of all, since one failure causes the others."""
        said, processes = _Capture(self.log), []
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as theirs:
                heard, saying = _pipe(ours, theirs, we_read=True)
                pipes = [_pipe(theirs, theirs, we_read=True) for _ in commands[1:]]
                inputs = [theirs.enter_context(open(os.devnull, "rb")), *(p[0] for p in pipes)]
                outputs = [*(p[1] for p in pipes), saying]
                for each, reads, writes in zip(commands, inputs, outputs, strict=True):
                    words = (*_MORTAL, *each.words)
                    processes.append(_start(words, _in=reads, _out=writes, _err=saying))
            pump = ours.enter_context(_Pump(heard, said.add))
            async with asyncio.TaskGroup() as group:
                waits = [group.create_task(_wait(process)) for process in processes]
            pump.drain()
        complaints = said.text()
        return [Result(wait.result(), err=complaints) for wait in waits]

    async def _execute(
        self, command: Command, stdin: bytes, on_output: Sink | None, routine: bool
    ) -> Result:
        if not find_program(command.words[0]):
            return Result(NOT_FOUND, err=f"{command.words[0]} is not installed.")
        words = (*_MORTAL, *command.words)
        out, err = _Capture(lambda event: self.log(event.but(routine=routine))), _Capture(self.log)
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as theirs:
                feed, child_in = _pipe(ours, theirs, we_read=False)
                from_out, child_out = _pipe(ours, theirs, we_read=True)
                from_err, child_err = _pipe(ours, theirs, we_read=True)
                process = _start(words, _in=child_in, _out=child_out, _err=child_err)
            # Inputs are far smaller than a pipe's buffer, so this cannot block.
            with contextlib.suppress(BrokenPipeError), feed:
                feed.write(stdin)
            pause = PROGRESS_SECONDS if on_output else 0
            pumps = [ours.enter_context(_Pump(from_out, on_output or out.add, pause))]
            pumps.append(ours.enter_context(_Pump(from_err, err.add)))
            status = await _wait(process)
            for pump in pumps:
                pump.drain()
        return Result(status, out.text(), err.text())


def _event(**fields: Any) -> "Event":
    """Loaded only now, as sh is, since a copy that starts no program needs neither."""
    from zinstall.model.event import Event

    return Event(**fields)


def _start(words: tuple[str, ...], **streams: BinaryIO) -> Any:
    import sh

    # sh cannot encode arbitrary file names, but Latin-1 carries any bytes through it.
    arguments = [os.fsencode(word).decode("latin-1") for word in words[1:]]
    return sh.Command(words[0], search_paths=PATH.split(":"))(
        *arguments,
        _bg=True,
        _bg_exc=False,
        _new_session=True,
        _tty_out=False,
        _encoding="latin-1",
        _env=ENVIRONMENT | proxy_settings(),
        **streams,
    )


def _pipe(
    ours: contextlib.ExitStack, theirs: contextlib.ExitStack, we_read: bool
) -> tuple[BinaryIO, BinaryIO]:
    read_fd, write_fd = os.pipe()
    reader, writer = os.fdopen(read_fd, "rb", 0), os.fdopen(write_fd, "wb", 0)
    own, other = (reader, writer) if we_read else (writer, reader)
    return ours.enter_context(own), theirs.enter_context(other)


async def _wait(process: Any) -> int:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[int] = loop.create_future()

    def reap() -> None:
        status = process.process.wait()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set_result, status)

    # A daemon thread, since a child stuck in the kernel must not keep zinstall from exiting.
    threading.Thread(target=reap, daemon=True).start()
    try:
        return await asyncio.shield(ended)
    except asyncio.CancelledError:
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, stop)
            # For the whole group: it is a child of rsync that removes the half-written file.
            deadline = time.monotonic() + GRACE_SECONDS
            while time.monotonic() < deadline and not (ended.done() and _has_ended(process.pid)):
                await asyncio.sleep(0.02)
        raise


def _has_ended(group: int) -> bool:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


class _Pump(contextlib.AbstractContextManager["_Pump"]):
    """Hands what arrives on a pipe to a sink, through the event loop.

    rsync reports every file. Without a pause, waking for each costs a twentieth of the copy's time.
    """

    def __init__(self, pipe: BinaryIO, sink: Sink, pause: float = 0) -> None:
        self._fd, self._sink, self._pause = pipe.fileno(), sink, pause
        self._loop = asyncio.get_running_loop()
        self._paused: asyncio.Handle | None = None
        os.set_blocking(self._fd, False)
        if pause:
            with contextlib.suppress(OSError):
                fcntl.fcntl(self._fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._listen()

    def _listen(self) -> None:
        self._loop.add_reader(self._fd, self._wake)

    def _wake(self) -> None:
        if self._read() and self._pause:
            self._loop.remove_reader(self._fd)
            self._paused = self._loop.call_later(self._pause, self._listen)

    def _read(self) -> bool:
        try:
            chunk = os.read(self._fd, _PIPE_BYTES)
        except BlockingIOError:
            return False
        if chunk:
            self._sink(chunk)
        else:
            self._loop.remove_reader(self._fd)
        return bool(chunk)

    def drain(self) -> None:
        # Not up to the end of file: a daemon that the command started may hold the pipe open.
        while self._read():
            pass

    def __exit__(self, *_: object) -> None:
        if self._paused:
            self._paused.cancel()
        self._loop.remove_reader(self._fd)


class _Capture:
    """Keeps a stream's output, and logs its whole lines as they come."""

    def __init__(self, log: Callable[["Event"], None]) -> None:
        self._log = log
        self._data = bytearray()
        self._logged = 0

    def add(self, chunk: bytes) -> None:
        if len(self._data) < KEPT_BYTES:
            self._data += chunk
        self._log_up_to(self._data.rfind(b"\n", self._logged, LOGGED_BYTES) + 1)

    def _log_up_to(self, end: int) -> None:
        if end > self._logged:
            lines = os.fsdecode(bytes(self._data[self._logged : end]))
            self._log(_event(kind="output", text=lines.removesuffix("\n")))
            self._logged = end

    def text(self) -> str:
        if len(self._data) - self._logged > 8192:
            self._log(_event(kind="output", text="[the log leaves out the middle of this output]"))
            self._logged = len(self._data) - 8192
        self._log_up_to(len(self._data))
        return os.fsdecode(bytes(self._data))


async def hand_over_terminal(command: Command) -> int:
    """Runs a program for the user to work in, and waits for it. Nothing of it is logged."""
    passed_on = {name: os.environ[name] for name in ("TERM", "LANG") if name in os.environ}
    prompt = {"debian_chroot": "recovered"} if command.root else {}
    environment = {"PATH": PATH, "HOME": "/root", **prompt, **passed_on}
    program = find_program(command.words[0]) or command.words[0]
    process = await asyncio.create_subprocess_exec(program, *command.words[1:], env=environment)
    # Ctrl-C is for that program.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = await process.wait()
    finally:
        signal.signal(signal.SIGINT, before)
    return status if status >= 0 else 128 - status
