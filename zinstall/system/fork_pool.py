"""Work that finds more work, such as a walk, spread over forked processes.

Threads would take turns at the interpreter, and new interpreters take longer to start than a
small walk takes.
"""

import contextlib
import ctypes
import gc
import os
import signal
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar

from zinstall.model.errors import Failure
from zinstall.system.threads import Stop

Task = TypeVar("Task")
Result = TypeVar("Result")
Turn = Callable[[list[Task]], Result]
"""Does some of the tasks, and leaves the others in the list, with any that it found."""
Worker = Callable[[int], contextlib.AbstractContextManager[Turn[Task, Result]]]
"""Takes its number. No two that work at once have the same."""

_MOST_TASKS = 200
_DEATH_SIGNAL = 1


def spread(
    worker: Worker[Task, Result], first: Task, count: int, stop: Stop
) -> Generator[Result, None, None]:
    """The result of each turn, in any order. Work that ends in one turn starts no process."""
    pending = [first]
    with worker(0) as turn:
        yield turn(pending)
        while pending and count == 1:
            stop.check()
            yield turn(pending)
    if not pending:
        return
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(_process(worker, number)) for number in range(count)]
        busy: list[Connection] = []
        results: list[Result] = []
        while pending or busy or results:
            stop.check()
            while pending and idle:
                share = min(_MOST_TASKS, -(-len(pending) // (2 * count)))
                busy.append(idle.pop())
                with _alive():
                    busy[-1].send(pending[-share:])
                del pending[-share:]
            # Only now, so that the processes work while the caller does.
            yield from results
            results.clear()
            ready = wait(busy, timeout=0.2) if busy else []
            for pipe in [pipe for pipe in busy if pipe in ready]:
                with _alive():
                    answer = pipe.recv()
                if isinstance(answer, Exception):
                    raise answer
                results.append(answer[0])
                pending += answer[1]
                busy.remove(pipe)
                idle.append(pipe)


@contextlib.contextmanager
def _alive() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise Failure("A process that reads the files was killed. Is memory short?") from None


@contextlib.contextmanager
def _process(worker: Worker[Any, Any], number: int) -> Iterator[Connection]:
    ours, theirs = Pipe()
    with ours:
        with theirs:
            if (pid := os.fork()) == 0:
                _serve(worker, number, theirs)
        try:
            yield ours
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _serve(worker: Worker[Any, Any], number: int, pipe: Connection) -> NoReturn:
    try:
        # Collecting what the parent left would close files whose numbers are in use again.
        gc.disable()
        ctypes.CDLL(None).prctl(_DEATH_SIGNAL, signal.SIGKILL)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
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
