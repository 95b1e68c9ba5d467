"""Several rsyncs side by side, each taking the next shard when it is free."""

import asyncio
import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from stat import S_IROTH, S_IXOTH

from zinstall.model.transfer import Volume, shard_options
from zinstall.system.confined import FOLDER
from zinstall.system.host import Host
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer.complaints import Outcome
from zinstall.transfer.inventory import opened
from zinstall.transfer.listing import VANISHED, SourceAndTarget
from zinstall.transfer.meter import Meter
from zinstall.transfer.rsync import run_rsync
from zinstall.transfer.shards import Shard, read_list
from zinstall.transfer.sparse import copy_sparse
from zinstall.transfer.stalls import Warn, watched

_BYTES_PER_ARGUMENT = 13
_PUBLIC = S_IROTH | S_IXOTH
_Advance = Callable[[int, int], None]


@dataclass(frozen=True)
class Job:
    sides: SourceAndTarget
    draft: Path
    shard: Shard
    outcome: Outcome
    """Of the whole volume. Each job adds to it."""


@dataclass
class Sender:
    host: Host
    rules_file: str
    meter: Meter
    warn: Warn
    workers: int
    bytes_per_second: int | None
    target_full: bool = False
    _counting: threading.Lock = field(default_factory=threading.Lock)

    async def send(self, jobs: list[Job]) -> None:
        # Links first: the rsyncs that take whole folders then find them in place.
        await self._send_all([job for job in jobs if job.shard.cargo == "linked"])
        await self._send_all([job for job in jobs if job.shard.cargo != "linked"])

    async def _send_all(self, jobs: list[Job]) -> None:
        if not (count := min(self.workers, len(jobs))):
            return
        # One worker keeps the order of the tree, which spares a spinning disk.
        queue = deque(sorted(jobs, key=lambda job: -job.shard.cost) if count > 1 else jobs)
        limit = self.bytes_per_second and max(1, self.bytes_per_second // count)
        tasks = [asyncio.create_task(self._work(n, queue, limit)) for n in range(count)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _work(self, number: int, queue: deque[Job], limit: int | None) -> None:
        rules = f"{self.rules_file}-{number + 1}" if number else self.rules_file
        while queue and not self.target_full:
            job = queue.popleft()
            with opened(job.draft) as draft:
                listed = read_list(draft, job.shard)
            advance = partial(self._advance, job.shard, [0, 0])
            if job.shard.cargo == "sparse":
                outcome = await in_thread(partial(self._send_sparse, job, listed, advance, limit))
            else:
                outcome = await self._send_by_rsync(job, listed, rules, advance, limit)
            job.outcome.add(outcome)
            self.target_full |= outcome.target_full
            if not outcome.target_full:
                advance(job.shard.size, job.shard.files)

    async def _send_by_rsync(
        self, job: Job, listed: bytes, rules: str, advance: _Advance, limit: int | None
    ) -> Outcome:
        volume = job.sides.volume
        names, outcome, are_public = await in_thread(lambda _: _sift(job.sides, listed))
        if names:
            with _handed_over(names, are_public, volume, Path(f"{rules}-list")) as (options, paths):
                options += shard_options(job.shard.cargo, limit)
                outcome.add(
                    await run_rsync(self.host, volume, rules, advance, self.warn, options, paths)
                )
        return outcome

    def _send_sparse(
        self, job: Job, listed: bytes, advance: _Advance, limit: int | None, stop: Stop
    ) -> Outcome:
        names, started, done = listed.split(b"\0"), time.monotonic(), 0

        def wrote(length: int) -> None:
            nonlocal done
            done += length
            advance(done, 0)
            if limit:
                pulse.rest()
                stop.wait(started + done / limit - time.monotonic())
            pulse.check()

        with watched(job.sides.volume, 1, stop, self.warn) as (pulse,):
            pulse.at(names[0])
            return copy_sparse(job.sides, names, wrote)

    def _advance(self, shard: Shard, counted: list[int], size: int, files: int) -> None:
        size, files = min(size, shard.size), min(files, shard.files)
        with self._counting:
            self.meter.update(
                self.meter.done + size - counted[0], self.meter.files + files - counted[1]
            )
        counted[:] = size, files


def _sift(sides: SourceAndTarget, listed: bytes) -> tuple[list[bytes], Outcome, bool]:
    """The names that rsync may have, what is wrong with the others, and whether all are public.

    On the way to a name, rsync follows any symlink and enters any mount that has come since the
    scan. And any user can read a command line, so it may hold only names that any user could list.
    """
    by_folder: dict[bytes, list[bytes]] = {}
    for name in listed.split(b"\0"):
        by_folder.setdefault(os.path.dirname(name), []).append(name)
    sound, outcome, public = [], Outcome(), set[bytes]()
    for folder, names in by_folder.items():
        try:
            sides.original.stat(folder, FOLDER)
            with contextlib.suppress(FileNotFoundError):  # rsync says why it cannot be made
                sides.copy.stat(folder, FOLDER)
        except OSError as error:
            if isinstance(error, VANISHED) and not sides.original.has_folder(folder):
                outcome.vanished += names
            else:
                outcome.problems |= dict.fromkeys(names, error.strerror or "")
        else:
            sound += names
    return sound, outcome, all(_is_public(sides, folder, public) for folder in by_folder)


def _is_public(sides: SourceAndTarget, folder: bytes, known: set[bytes]) -> bool:
    while folder not in known:
        try:
            if os.stat(sides.source + folder).st_mode & _PUBLIC != _PUBLIC:
                return False
        except OSError:
            return False
        known.add(folder)
        folder = os.path.dirname(folder)
    return True


@contextlib.contextmanager
def _handed_over(
    names: list[bytes], are_public: bool, volume: Volume, file: Path
) -> Iterator[tuple[list[str], list[str]]]:
    """As arguments where that will do: with --files-from, rsync makes 70% more system calls."""
    room = sum(map(len, names)) + len(names) * (
        len(os.fsencode(volume.source)) + _BYTES_PER_ARGUMENT
    )
    if are_public and room < os.sysconf("SC_ARG_MAX") // 2:
        yield [], list(map(os.fsdecode, names))
        return
    try:
        file.touch(0o600)
        # rsync takes a name that starts with # or ; for a comment.
        file.write_bytes(b"".join(b"/" + name + b"\0" for name in names))
        yield [f"--files-from={file}", "--recursive"], []
    finally:
        file.unlink(missing_ok=True)
