"""The event log: the worker appends to it, and any number of front ends follow it."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from zinstall.engine.formats import decode
from zinstall.model.errors import Unreadable
from zinstall.model.event import Event
from zinstall.model.sizes import MIB
from zinstall.model.text import counted, size_text
from zinstall.system.files import open_plain
from zinstall.system.jsonfile import MAX_JSON_BYTES

POLL_SECONDS = 0.15
MAX_LINE_BYTES = MAX_JSON_BYTES
# Past either of these, the rest of the file is taken for no log at all.
MOST_DAMAGED_LINES, MOST_DAMAGED_BYTES = 10_000, 4 * MAX_LINE_BYTES
RECENT_BYTES = 64 * MIB
_LOST = "The worker was ended before it could say why."


def _require_plain(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise Unreadable(f"The log {path} is damaged: it is not a plain file. Move it aside.")


def _open_log(path: Path) -> int:
    _require_plain(path)
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)


def event_json(event: Event) -> str:
    return json.dumps(event.model_dump(exclude_defaults=True))


class EventWriter:
    def __init__(self, path: Path, listener: Callable[[Event], None] = lambda _: None) -> None:
        self.listener = listener
        self._fd = _open_log(path)
        self._lost = 0
        self.node = ""

    def go_on_in(self, path: Path) -> None:
        previous, self._fd = self._fd, _open_log(path)
        os.close(previous)

    def emit(self, event: Event) -> None:
        event = event.but(time=round(time.time(), 3), node=event.node or self.node)
        events = [event]
        if self._lost:
            gap = f"The log lacks {counted(self._lost, 'event')} here, which could not be written."
            events.insert(0, Event(kind="warning", time=event.time, text=gap))
        self._lost = 0 if self._append(events) else self._lost + 1
        self.listener(event)
        if event.kind in ("node", "end"):
            with contextlib.suppress(OSError):
                os.fsync(self._fd)

    def _append(self, events: list[Event]) -> bool:
        """Whole lines or nothing. A full disk must not turn one error's report into another."""
        lines = "".join(f"{event_json(event)}\n" for event in events).encode()
        with contextlib.suppress(OSError):
            size = os.fstat(self._fd).st_size
            if size and os.pread(self._fd, 1, size - 1) != b"\n":
                lines = b"\n" + lines  # a power cut left half a line
            if os.write(self._fd, lines) == len(lines):
                return True
            os.ftruncate(self._fd, size)
        return False

    def close(self) -> None:
        os.close(self._fd)


class EventReader:
    """What cannot be read becomes a warning in its place."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path, self._offset = path, offset
        self._time = 0.0

    @classmethod
    def from_now(cls, path: Path) -> "EventReader":
        _require_plain(path)
        return cls(path, path.stat().st_size if path.exists() else 0)

    @classmethod
    def from_last_start(cls, path: Path) -> "EventReader":
        scout = cls.recent(path)
        start = scout._offset
        for line in scout._lines():
            start = scout._offset - len(line) if line.startswith(b'{"kind": "begin"') else start
        return cls(path, start)

    @classmethod
    def recent(cls, path: Path) -> "EventReader":
        """For the whole lines among the last `RECENT_BYTES`."""
        reader = cls(path, max(cls.from_now(path)._offset - RECENT_BYTES - 1, 0))
        if reader._offset:
            next(reader._lines(), None)
        return reader

    def _lines(self) -> Iterator[bytes]:
        """Up to one that is still being written. One that is too long comes in pieces."""
        _require_plain(self._path)
        with contextlib.suppress(FileNotFoundError), open_plain(self._path) as file:
            file.seek(self._offset)
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) < MAX_LINE_BYTES and not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield line

    def new_events(self) -> Iterator[Event]:
        causes, lines_left, bytes_left = list[str](), MOST_DAMAGED_LINES, MOST_DAMAGED_BYTES
        for line in self._lines():
            if line == b"\n":  # it ends a line that a power cut tore before this reader began
                continue
            try:
                event = decode(Event, os.fsdecode(line))
            except ValueError as error:
                causes.append(str(error))
                lines_left, bytes_left = lines_left - 1, bytes_left - len(line)
                if lines_left <= 0 or bytes_left <= 0:
                    break
                continue
            self._time = event.time
            if causes:
                yield self._damage(causes)
                causes = []
            yield event
        if causes:
            yield self._damage(causes)

    def whole_log(self, is_being_written: bool) -> Iterator[Event]:
        """As `new_events`, and then a warning if the file does not end where those do."""
        yield from self.new_events()
        rest = self.from_now(self._path)._offset - self._offset
        if rest > (MAX_LINE_BYTES if is_being_written else 0):
            yield self._warning(f"is cut short or damaged: its last {size_text(rest)} are left out")

    def _damage(self, causes: list[str]) -> Event:
        count = len(causes)
        lines = "A line is left out" if count == 1 else f"{count:,} lines are left out. The first"
        return self._warning(f"is damaged here, or from a newer zinstall. {lines}: {causes[0]}")

    def _warning(self, text: str) -> Event:
        advice = "`zinstall status` does not depend on it."
        return Event(kind="warning", time=self._time, text=f"The log {self._path} {text}. {advice}")

    async def follow(self, worker_running: Callable[[], bool]) -> AsyncIterator[Event]:
        """Always ends with an `end` event, made up if the worker was killed."""
        while True:
            was_running = worker_running()
            for event in self.new_events():
                yield event
                if event.kind == "end":
                    return
            if not was_running:
                yield Event(kind="end", time=time.time(), outcome="interrupted", text=_LOST)
                return
            await asyncio.sleep(POLL_SECONDS)
