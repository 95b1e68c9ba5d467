"""Several rsyncs side by side, each taking the next shard when it is free."""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from stat import S_IROTH, S_IXOTH

from zinstall.model.transfer import Volume, shard_options
from zinstall.system.host import Host
from zinstall.transfer.inventory import opened
from zinstall.transfer.meter import Meter
from zinstall.transfer.rsync import Outcome, run_rsync
from zinstall.transfer.shards import Shard, read_list

_BYTES_PER_ARGUMENT = 12
_PUBLIC = S_IROTH | S_IXOTH


@dataclass(frozen=True)
class Job:
    volume: Volume
    draft: Path
    shard: Shard


@dataclass
class Sender:
    host: Host
    rules_file: str
    meter: Meter
    workers: int
    bytes_per_second: int | None
    outcomes: list[tuple[Volume, Outcome]] = field(default_factory=list)
    target_full: bool = False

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
            with _handed_over(listed, job.volume, Path(f"{rules}-list")) as (options, paths):
                options += shard_options(job.shard.cargo, limit)
                outcome = await run_rsync(
                    self.host, job.volume, rules, False, advance, options, paths
                )
            self.outcomes.append((job.volume, outcome))
            self.target_full |= outcome.target_full
            if not outcome.target_full:
                advance(job.shard.size, job.shard.files)

    def _advance(self, shard: Shard, counted: list[int], size: int, files: int) -> None:
        size, files = min(size, shard.size), min(files, shard.files)
        self.meter.update(
            self.meter.done + size - counted[0], self.meter.files + files - counted[1]
        )
        counted[:] = size, files


@contextlib.contextmanager
def _handed_over(
    listed: bytes, volume: Volume, file: Path
) -> Iterator[tuple[list[str], list[str]]]:
    """As arguments where that will do: with --files-from, rsync makes 70% more system calls."""
    paths = os.fsdecode(listed).split("\0")
    room = len(listed) + len(paths) * (len(os.fsencode(volume.source)) + _BYTES_PER_ARGUMENT)
    if room < os.sysconf("SC_ARG_MAX") // 2 and _are_public(volume, paths):
        yield [], paths
        return
    try:
        file.touch(0o600)
        # rsync takes a name that starts with # or ; for a comment.
        file.write_bytes(b"".join(os.fsencode(f"/{path}\0") for path in paths))
        yield [f"--files-from={file}", "--recursive"], []
    finally:
        file.unlink(missing_ok=True)


def _are_public(volume: Volume, paths: list[str]) -> bool:
    """Any user can read a command line, so it may hold only names that any user could list."""
    folders = {path.rpartition("/")[0] for path in paths}
    above = {str(parent) for folder in folders for parent in PurePosixPath(folder).parents}
    try:
        modes = [os.stat(f"{volume.source}/{folder}").st_mode for folder in folders | above]
    except OSError:
        return False
    return all(mode & _PUBLIC == _PUBLIC for mode in modes)
