"""Work that finds more work, such as a walk, shared among processes once it proves large."""

import contextlib
from collections.abc import Callable, Generator
from typing import TypeVar

from zinstall.system.load import Crew
from zinstall.system.threads import Stop

Task = TypeVar("Task")
Result = TypeVar("Result")
Turn = Callable[[list[Task]], Result]
"""Does some of the tasks, and leaves the others in the list, with any that it found."""
Worker = Callable[[int], contextlib.AbstractContextManager[Turn[Task, Result]]]
"""Takes its number. No two that work at once have the same."""


def spread(
    worker: Worker[Task, Result], tasks: list[Task], crew: Crew, stop: Stop, are_long: bool = False
) -> Generator[Result, None, None]:
    """The result of each turn, in any order. The last task is begun first.

    Work that ends in one turn starts no process. Tasks that `are_long` are handed out singly.
    """
    pending = list(tasks)
    if crew.most == 1 or not (are_long and len(pending) > 1):
        with worker(0) as turn:
            while pending:
                stop.check()
                yield turn(pending)
                if crew.most > 1:
                    break
    if pending:
        from zinstall.system.fork_pool import in_forks  # loading it outlasts a small walk

        yield from in_forks(worker, pending, crew, stop, are_long)
