"""The state machine: takes a run through its nodes, and journals every change of state."""

import asyncio
import time
import traceback
from collections.abc import Sequence
from typing import Any, Generic

from zinstall.engine.node import GoBack, Node, PassphraseNeeded, R, Waiting, dependents
from zinstall.model.errors import Refused, SourceLocked, UserError, explain_os_error
from zinstall.model.event import Event, Outcome
from zinstall.model.journal import PASSPHRASE, SOURCE_PASSPHRASE, NodeRecord, Question, State
from zinstall.model.text import shortened

GIVE_UP_SECONDS = 15
_STATES: dict[Outcome, State] = {"waiting": "waiting", "interrupted": "interrupted"}


def new_records(nodes: Sequence[Node[Any]]) -> tuple[NodeRecord, ...]:
    return tuple(NodeRecord(name=node.name, title=node.title) for node in nodes)


def _caught_up(records: Sequence[NodeRecord], nodes: Sequence[Node[Any]]) -> tuple[NodeRecord, ...]:
    """Nodes that were added since the run began are pending."""
    known, listed = {record.name: record for record in records}, new_records(nodes)
    if unknown := sorted(known.keys() - {record.name for record in listed}):
        raise Refused(
            f"This run has the step {shortened(unknown[0])}, so a newer zinstall began it. "
            "Use that version."
        )
    return tuple(known.get(record.name, record) for record in listed)


class StateMachine(Generic[R]):
    def __init__(self, nodes: Sequence[Node[R]], run: R) -> None:
        self._nodes, self._run = nodes, run
        run.nodes = nodes
        self.interrupted = asyncio.Event()
        self.abandoned = False
        """The watch ended the run, and what it had open could not be closed."""
        self._active: tuple[str, float] | None = None

    def interrupt(self) -> None:
        (self._run.awaited_stop or self.interrupted).set()

    async def execute(self) -> Event:
        """Run as far as possible. The result is the `end` event, which is also logged."""
        run = self._run
        run.events.emit(Event(kind="begin"))
        work = asyncio.create_task(self._advance())
        alarm, stop = asyncio.create_task(run.watch()), asyncio.create_task(self.interrupted.wait())
        await asyncio.wait([work, alarm, stop], return_when=asyncio.FIRST_COMPLETED)
        if work.done():
            end = _ending(work)
        else:
            work.cancel()
            await asyncio.wait([work], timeout=GIVE_UP_SECONDS)
            end = _end("interrupted", "Stopped on request.")
        if not alarm.done():
            end = await self._wind_up(end, alarm)
        if alarm.done():
            end = await self._record(_end("failed", alarm.result()))
            self.abandoned = True
            await asyncio.wait([asyncio.create_task(run.abandon())], timeout=GIVE_UP_SECONDS)
        alarm.cancel()
        stop.cancel()
        run.events.emit(end)
        return end

    async def _wind_up(self, end: Event, alarm: asyncio.Task[str]) -> Event:
        end = await self._record(end, keep_active=True)
        closing = asyncio.create_task(self._run.close())
        await asyncio.wait([closing, alarm], return_when=asyncio.FIRST_COMPLETED)
        if not closing.done():
            closing.cancel()
        elif error := closing.exception():
            self._run.events.emit(Event(kind="warning", text=_explain(error)))
        return end

    async def _record(self, end: Event, keep_active: bool = False) -> Event:
        """Put an ending on the node that was under way, if one was."""
        if self._active is None or end.outcome is None:
            return end
        name, started = self._active
        self._active = (name, time.monotonic()) if keep_active else None
        seconds = self._run.journal.node(name).seconds + time.monotonic() - started
        question = end.question if end.outcome == "waiting" else None
        try:
            state = _STATES.get(end.outcome, "failed")
            await self._set(
                name, state=state, message=end.text, question=question, seconds=round(seconds, 1)
            )
        except OSError as error:
            return end.but(text=f"{end.text}\nThe journal could not be written: {error.strerror}.")
        except UserError as error:
            return end.but(text=f"{end.text}\n{error}")
        return end

    async def _advance(self) -> Outcome:
        run = self._run
        run.journal = run.journal.but(nodes=_caught_up(run.journal.nodes, self._nodes))
        await run.open()
        position = 0
        while position < len(self._nodes):
            node = self._nodes[position]
            run.events.node = node.name
            try:
                if run.journal.node(node.name).state != "done" or not await node.is_present(run):
                    await self._perform(node)
            except GoBack as back:
                await self._set(node.name, state="stale")
                await self._set(back.node, state="stale")
                self._active = None
                position = [node.name for node in self._nodes].index(back.node)
                continue
            position += 1
            if node.name == run.request.until and not run.journal.finished:
                return "paused"
        return "done"

    async def _perform(self, node: Node[R]) -> None:
        run, started = self._run, time.monotonic()
        # One write: the journal never shows a node running under results that it invalidates.
        for record in map(run.journal.node, dependents(self._nodes, node.name)):
            if record.state not in ("pending", "stale"):
                run.journal = run.journal.with_node(record.outdated())
                run.events.emit(Event(kind="node", node=record.name, state="stale"))
        before = run.journal.node(node.name)
        self._active = node.name, started
        await self._set(
            node.name, state="running", attempts=before.attempts + 1, message="", question=None
        )
        await node.perform(run)
        seconds = round(before.seconds + time.monotonic() - started, 1)
        await self._set(node.name, state="done", seconds=seconds, rebooting_from="")
        self._active = None

    async def _set(self, name: str, **changes: Any) -> None:
        run = self._run
        record = run.journal.node(name).but(**changes)
        await run.update(nodes=run.journal.with_node(record).nodes)
        run.events.emit(
            Event(
                kind="node",
                node=name,
                state=record.state,
                text=record.title,
                seconds=record.seconds,
            )
        )


def _end(outcome: Outcome, text: str = "", question: Question | None = None) -> Event:
    return Event(kind="end", outcome=outcome, text=text, question=question)


def _ending(work: asyncio.Task[Outcome]) -> Event:
    match work.exception():
        case None:
            return _end(work.result())
        case Waiting() as waiting:
            return _end("waiting", str(waiting), waiting.question)
        case PassphraseNeeded() as needed:
            return _end("refused", str(needed), Question(key=PASSPHRASE, text=str(needed)))
        case SourceLocked() as locked:
            return _end("refused", str(locked), Question(key=SOURCE_PASSPHRASE, text=str(locked)))
        case error:
            return _end("refused" if isinstance(error, Refused) else "failed", _explain(error))


def _explain(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return explain_os_error(error)
    return f"This is a bug in zinstall. Please report it.\n{crash_report(error)}"


def crash_report(error: BaseException) -> str:
    """Where it happened, without values: locals and messages can hold the passphrase."""
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
