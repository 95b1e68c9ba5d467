"""What the worker tells front ends, and what they ask of it."""

from collections.abc import Callable
from typing import Literal

from pydantic import SecretStr

from zinstall.model.base import Frozen
from zinstall.model.journal import Question, State
from zinstall.model.progress import Progress
from zinstall.model.switch import Switch

Outcome = Literal["done", "paused", "failed", "refused", "interrupted", "waiting"]
EXIT_STATUS: dict[Outcome, int] = {
    "done": 0,
    "paused": 0,
    "failed": 1,
    "interrupted": 1,
    "refused": 3,
    "waiting": 4,
}


class Event(Frozen):
    kind: Literal[
        "begin",
        "node",
        "command",
        "output",
        "exit",
        "note",
        "warning",
        "progress",
        "scheduled",
        "rebooting",
        "end",
    ]
    time: float = 0
    node: str = ""
    text: str = ""
    state: State | None = None
    argv: tuple[str, ...] | None = None
    routine: bool = False
    """Output of a query, which is of interest only when looking for a bug."""
    status: int | None = None
    seconds: float | None = None
    progress: Progress | None = None
    outcome: Outcome | None = None
    question: Question | None = None


Listener = Callable[[Event], None]


class Request(Frozen):
    """One start of the worker. It travels through a pipe and is never stored."""

    until: str | None = None
    passphrase: SecretStr | None = None
    source_passphrases: tuple[SecretStr, ...] = ()
    answer: str | None = None
    exclude: tuple[str, ...] = ()
    proxies: dict[str, SecretStr] = {}
    sync_again: bool = False
    overwrite_booted: bool = False
    switch: Switch | None = None
    """With `sync_again`: then reboot into the new system."""
    caller_unit: str | None = None
    """The service that the user's own terminal lives in, which must keep running."""
