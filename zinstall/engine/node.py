"""What a workflow gives the engine: nodes, and the run that they share."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from zinstall.engine.events import EventWriter
from zinstall.engine.state import J, State
from zinstall.model.errors import Refused
from zinstall.model.event import Event, Progress, Request
from zinstall.model.journal import Journal, Question


class Waiting(Exception):
    """The node needs the user's decision. A front end asks, and starts the run again."""

    def __init__(self, question: Question) -> None:
        super().__init__(question.text)
        self.question = question


class GoBack(Exception):
    """An earlier node has to be done again."""

    def __init__(self, node: str) -> None:
        super().__init__(node)
        self.node = node


class PassphraseNeeded(Refused):
    pass


class Run(Generic[J]):
    """One start of the worker."""

    def __init__(self, state: State, journal: J, request: Request, events: EventWriter) -> None:
        self.state, self.journal, self.request, self.events = state, journal, request, events
        self.host = state.host
        asked = journal.current.question if journal.current else None
        self._answered = (asked, request.answer) if asked and request.answer else None

    async def update(self, **changes: Any) -> None:
        journal = self.journal.but(revision=self.journal.revision + 1, **changes)
        self.state.save(journal)
        self.journal = journal
        await self.mirror()

    def take_answer(self, key: str) -> tuple[Question, str] | None:
        """The question with this key that the run stopped at, and its answer. It is given once."""
        answered = self._answered
        if answered is None or answered[0].key != key:
            return None
        self._answered = None
        return answered

    def note(self, text: str) -> None:
        self.events.emit(Event(kind="note", text=text))

    def report(self, progress: Progress) -> None:
        self.events.emit(Event(kind="progress", progress=progress))

    async def open(self) -> None:
        """Called before the first node."""

    async def close(self) -> None:
        """Called after the last node, however it ended, to let go of what was opened."""

    async def abandon(self) -> None:
        """Called instead of `close` after `watch` has returned, to let go of what still can be."""

    async def mirror(self) -> None:
        """Called after each change to the journal, to keep its other copy in step."""

    async def watch(self) -> str:
        """Runs beside the nodes. Returning ends the run at once, unclosed, with that message."""
        forever: asyncio.Future[str] = asyncio.Future()
        return await forever


R = TypeVar("R", bound=Run[Any])
Served = TypeVar("Served", bound=Run[Any], contravariant=True)


class Node(ABC, Generic[Served]):
    name: ClassVar[str]
    title: ClassVar[str]
    feeds_later_nodes: ClassVar[bool] = True
    """Whether doing it again makes the later nodes stale."""

    async def is_present(self, run: Served) -> bool:
        """Whether the work that the journal calls done is really there."""
        return True

    @abstractmethod
    async def perform(self, run: Served) -> None:
        """Must be safe to repeat, after a cut at any point."""


@dataclass(frozen=True)
class Workflow(Generic[R]):
    nodes: Sequence[Node[R]]
    make_run: Callable[[State, Journal, Request, EventWriter], R]
