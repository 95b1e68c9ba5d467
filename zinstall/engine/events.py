"""The event log: the worker appends to it, and any number of front ends follow it."""

import asyncio
import contextlib
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from zinstall.model.event import Event

POLL_SECONDS = 0.15
_LOST = "The worker was ended before it could say why."


def event_json(event: Event) -> str:
    return json.dumps(event.model_dump(exclude_defaults=True))


class EventWriter:
    def __init__(self, path: Path, listener: Callable[[Event], None] = lambda _: None) -> None:
        self._listener = listener
        self._fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self.node = ""
        size = os.fstat(self._fd).st_size
        if size and os.pread(self._fd, 1, size - 1) != b"\n":
            self._append("")  # a power cut left half a line

    def emit(self, event: Event) -> None:
        event = event.but(time=round(time.time(), 3), node=event.node or self.node)
        self._append(event_json(event))
        self._listener(event)
        if event.kind in ("node", "end"):
            with contextlib.suppress(OSError):
                os.fsync(self._fd)

    def _append(self, line: str) -> None:
        # A full disk must not turn the reporting of an error into another error.
        with contextlib.suppress(OSError):
            os.write(self._fd, f"{line}\n".encode())

    def close(self) -> None:
        os.close(self._fd)


class EventReader:
    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path, self._offset = path, offset

    @classmethod
    def from_now(cls, path: Path) -> "EventReader":
        return cls(path, path.stat().st_size if path.exists() else 0)

    @classmethod
    def from_last_start(cls, path: Path) -> "EventReader":
        start = offset = 0
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                start = offset if line.startswith(b'{"kind": "begin"') else start
                offset += len(line)
        return cls(path, start)

    def new_events(self) -> Iterator[Event]:
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                try:
                    event = Event.model_validate(json.loads(line))
                except ValueError:
                    continue
                yield event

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
