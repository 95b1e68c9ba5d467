"""What a workflow gives the engine: nodes, and the run that they share."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from zinstall.engine.events import EventWriter
from zinstall.engine.state import J, State
from zinstall.model.errors import Refused
from zinstall.model.event import Event, Request
from zinstall.model.job import Job
from zinstall.model.journal import Journal, NodeRecord, Question
from zinstall.model.progress import Progress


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
        self.nodes: Sequence[Node[Any]] = ()
        """Set by the state machine."""
        self.awaited_stop: asyncio.Event | None = None
        """While there is one, a request to stop sets it, and the run goes on."""
        asked = journal.current.question if journal.current else None
        self._answered = (asked, request.answer) if asked and request.answer else None

    async def update(self, **changes: Any) -> None:
        journal = self.journal.but(revision=self.journal.revision + 1, **changes)
        self.state.save(journal)
        self.journal = journal
        await self.mirror()

    def outdating(self, name: str) -> tuple[NodeRecord, ...]:
        """The journal's nodes, with this one stale, and all that depend on it."""
        stale = {name, *dependents(self.nodes, name)}
        return tuple(r.outdated() if r.name in stale else r for r in self.journal.nodes)

    def take_answer(self, key: str) -> tuple[Question, str] | None:
        """The question with this key that the run stopped at, and its answer. It is given once."""
        answered = self._answered
        if answered is None or answered[0].key != key:
            return None
        self._answered = None
        return answered

    def has_rebooted(self) -> bool:
        """Whether the machine has been restarted since the running node asked for that."""
        return self._running.rebooting_from not in ("", self.host.boot_id)

    async def reboot_request(self, question: Question) -> Waiting:
        """To be raised. Each resume performs the node again, which then asks `has_rebooted`."""
        record = self._running.but(rebooting_from=self.host.boot_id)
        await self.update(nodes=self.journal.with_node(record).nodes)
        return Waiting(question)

    @property
    def _running(self) -> NodeRecord:
        return self.journal.node(self.events.node or "")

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
    needs: ClassVar[tuple[str, ...] | None] = None
    """The earlier nodes that make it stale when they are done again. None stands for all."""

    async def is_present(self, run: Served) -> bool:
        """Whether the work that the journal calls done is really there."""
        return True

    @abstractmethod
    async def perform(self, run: Served) -> None:
        """Must be safe to repeat, after a cut at any point."""


def dependents(nodes: Sequence[Node[Any]], name: str) -> list[str]:
    """Those that need this node, directly or through others."""
    found = [name]
    for node in nodes[[node.name for node in nodes].index(name) + 1 :]:
        if node.needs is None or set(node.needs) & set(found):
            found.append(node.name)
    return found[1:]


class Workflow(Protocol):
    def nodes_for(self, job: Job) -> Sequence[Node[Any]]: ...
    @property
    def run_type(self) -> type[Run[Journal]]: ...
