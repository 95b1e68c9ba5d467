"""Several rsyncs side by side, for what the target has already, hard links and special files."""

import asyncio
import contextlib
from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zinstall.model.sizes import MIB
from zinstall.model.transfer import ENTRY_COST, list_options
from zinstall.system.confined import FOLDER
from zinstall.system.host import Host
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer.complaints import Outcome
from zinstall.transfer.inventory import opened
from zinstall.transfer.listing import VANISHED, child
from zinstall.transfer.meter import Meter
from zinstall.transfer.prepare import Work
from zinstall.transfer.rsync import run_rsync
from zinstall.transfer.shards import Shard, read_names
from zinstall.transfer.stalls import Warn

LEAST_COST = 64 * MIB
"""Below this, starting another rsync takes longer than it saves."""
_MOST_COST = 20_000 * ENTRY_COST

_Load = tuple[Work, list[Shard]]


@dataclass(frozen=True)
class Sender:
    host: Host
    rules_file: str
    meter: Meter
    warn: Warn
    workers: int
    bytes_per_second: int | None

    async def send(self, works: list[Work]) -> None:
        queue = deque(self._loads(works))
        if not (count := min(self.workers, len(queue))):
            return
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

    def _loads(self, works: list[Work]) -> list[_Load]:
        """One for each rsync. They grow ever smaller, so that the workers end together."""
        due = [(work, shard) for work in works for shard in work.shards if shard.cargo == "other"]
        remaining, room, loads = sum(shard.cost for _, shard in due), 0, list[_Load]()
        for work, shard in due:
            if room <= 0 or loads[-1][0] is not work:
                share = remaining // (2 * self.workers) if self.workers > 1 else remaining
                room = max(LEAST_COST, min(share, _MOST_COST))
                loads.append((work, []))
            loads[-1][1].append(shard)
            remaining, room = remaining - shard.cost, room - shard.cost
        return loads

    async def _work(self, number: int, queue: deque[_Load], limit: int | None) -> None:
        rules = f"{self.rules_file}-{number + 1}" if number else self.rules_file
        while queue:
            work, shards = queue.popleft()
            await self._send(work, shards, rules, limit)
            if work.outcome.target_full:
                queue.clear()

    async def _send(self, work: Work, shards: list[Shard], rules: str, limit: int | None) -> None:
        total = sum(shard.size for shard in shards), sum(shard.files for shard in shards)
        counted = 0, 0

        def advance(size: int, files: int) -> None:
            nonlocal counted
            before, counted = counted, (min(size, total[0]), min(files, total[1]))
            meter = self.meter
            meter.update(meter.done + counted[0] - before[0], meter.files + counted[1] - before[1])

        paths, outcome = await in_thread(partial(_sift, work, shards))
        work.outcome.add(outcome)
        if paths:
            listed = Path(f"{rules}-list")
            try:
                listed.touch(0o600)
                # rsync takes a name that starts with # or ; for a comment.
                listed.write_bytes(b"".join(b"/" + path + b"\0" for path in paths))
                volume, options = work.sides.volume, list_options(str(listed), limit)
                outcome = await run_rsync(self.host, volume, rules, advance, self.warn, options)
            finally:
                listed.unlink(missing_ok=True)
            work.outcome.add(outcome)
        advance(*total)


def _sift(work: Work, shards: list[Shard], _: Stop) -> tuple[list[bytes], Outcome]:
    """The paths that rsync may have, and what is wrong with the others.

    On the way to a name, rsync follows any symlink and enters any mount that has come since the
    scan.
    """
    by_folder: dict[bytes, list[bytes]] = {}
    with opened(work.draft) as draft:
        for folder, names in (each for shard in shards for each in read_names(draft, shard)):
            by_folder.setdefault(folder, []).extend(child(folder, name) for name in names)
    sides, sound, outcome = work.sides, [], Outcome()
    for folder, paths in by_folder.items():
        try:
            sides.original.stat(folder, FOLDER)
            with contextlib.suppress(FileNotFoundError):  # rsync says why it cannot be made
                sides.copy.stat(folder, FOLDER)
        except OSError as error:
            if isinstance(error, VANISHED) and not sides.original.has_folder(folder):
                outcome.vanished += paths
            else:
                outcome.problems |= dict.fromkeys(paths, error.strerror or "")
        else:
            sound += paths
    return sound, outcome
