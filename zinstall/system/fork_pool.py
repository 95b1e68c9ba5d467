"""Forked processes that take turns at tasks.

Threads would take turns at the interpreter, and new interpreters take longer to start than a
small walk takes.
"""

import contextlib
import ctypes
import gc
import os
import signal
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from zinstall.model.errors import Failure
from zinstall.system.load import Crew
from zinstall.system.pace import Pace
from zinstall.system.spreading import Result, Task, Worker
from zinstall.system.threads import Stop

_MOST_TASKS = 200
_DEATH_SIGNAL = 1
_TIDYING_SECONDS = 2.0


def in_forks(
    worker: Worker[Task, Result], pending: list[Task], crew: Crew, stop: Stop, are_long: bool
) -> Iterator[Result]:
    idle: list[Connection] = []
    busy: list[Connection] = []
    results: list[Result] = []
    pace = Pace(crew)
    with contextlib.ExitStack() as processes, _given_time_to_stop(busy, stop):
        while pending or busy or results:
            stop.check()
            count = pace.workers(is_short_handed=bool(pending))
            while pending and len(busy) < count:
                share = 1 if are_long else min(_MOST_TASKS, -(-len(pending) // (2 * count)))
                if not idle:
                    pid, pipe = processes.enter_context(_process(worker, len(busy)))
                    pace.watch(pid)
                    idle.append(pipe)
                busy.append(idle.pop())
                with _alive():
                    busy[-1].send(pending[-share:])
                del pending[-share:]
            # Only now, so that the processes work while the caller does.
            yield from results
            results.clear()
            ready = wait(busy, timeout=0.2) if busy else []
            for pipe in [pipe for pipe in busy if pipe in ready]:
                busy.remove(pipe)
                with _alive():
                    answer = pipe.recv()
                if isinstance(answer, Exception):
                    raise answer
                results.append(answer[0])
                pending += answer[1]
                idle.append(pipe)


@contextlib.contextmanager
def _given_time_to_stop(busy: list[Connection], stop: Stop) -> Iterator[None]:
    """When the work ends early, for whatever cause, the workers remove what is half written."""
    try:
        yield
    finally:
        deadline = time.monotonic() + _TIDYING_SECONDS
        for pipe in busy:
            stop.set()
            pipe.poll(max(0, deadline - time.monotonic()))


@contextlib.contextmanager
def _alive() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise Failure("A process that reads the files was killed. Is memory short?") from None


@contextlib.contextmanager
def _process(worker: Worker[Any, Any], number: int) -> Iterator[tuple[int, Connection]]:
    ours, theirs = Pipe()
    with ours:
        with theirs:
            if (pid := os.fork()) == 0:
                _serve(worker, number, theirs)
        try:
            yield pid, ours
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _serve(worker: Worker[Any, Any], number: int, pipe: Connection) -> NoReturn:
    try:
        # Collecting what the parent left would close files whose numbers are in use again.
        gc.disable()
        ctypes.CDLL(None).prctl(_DEATH_SIGNAL, signal.SIGKILL)
        signal.set_wakeup_fd(-1)
        # The parent acts on these, such as the wizard when its terminal changes size.
        handled = (each for each in signal.valid_signals() if callable(signal.getsignal(each)))
        for each in {signal.SIGINT, signal.SIGTERM, *handled}:
            signal.signal(each, signal.SIG_IGN)
        # One that hangs on a dead disk must not hold its parent's locks.
        for fd in map(int, os.listdir("/proc/self/fd")):
            if fd > 2 and fd != pipe.fileno():
                with contextlib.suppress(OSError):
                    os.close(fd)
        gc.freeze()
        gc.enable()
        with worker(number) as turn:
            while True:
                tasks = pipe.recv()
                pipe.send((turn(tasks), tasks))
    except Exception as error:
        pipe.send(error)
    finally:
        os._exit(0)
