"""Several processes that write new and sparse files, each taking the next shard when it is free."""

import asyncio
import contextlib
import mmap
import os
import time
from collections.abc import Iterator
from functools import partial

from zinstall.system.load import Crew
from zinstall.system.spreading import Turn, spread
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer import stalls
from zinstall.transfer.complaints import Outcome
from zinstall.transfer.filling import Filler
from zinstall.transfer.inventory import opened
from zinstall.transfer.listing import child
from zinstall.transfer.meter import Meter
from zinstall.transfer.prepare import Work
from zinstall.transfer.shards import SHARD_COST, Shard, read_names
from zinstall.transfer.sparse import copy_sparse
from zinstall.transfer.stalls import Pulse, Warn, standstill, watched

_LOOK_SECONDS = 0.25
_LONGEST_SLEEP = 0.1


class Writer:
    """For the shards of one volume that do not need rsync."""

    def __init__(self, work: Work, crew: Crew, warn: Warn, bytes_per_second: int | None) -> None:
        if bytes_per_second:
            crew = crew._replace(most=crew.cores)  # they wait for the limit, and not for a disk
        self._work, self._crew, self._warn, self._limit = work, crew, warn, bytes_per_second
        # Each worker counts for itself, in memory that forks share.
        self._sizes, self._files = (
            memoryview(mmap.mmap(-1, 8 * crew.most)).cast("q") for _ in range(2)
        )
        self._pulses: list[Pulse] = []
        self._began = time.monotonic()

    async def write(self, meter: Meter) -> None:
        if not (shards := [shard for shard in self._work.shards if shard.cargo != "other"]):
            return
        done, files = meter.done, meter.files
        writing = asyncio.create_task(in_thread(partial(self._write, shards)))
        try:
            while not (await asyncio.wait([writing], timeout=_LOOK_SECONDS))[0]:
                meter.update(done + sum(self._sizes), files + sum(self._files))
                self._give_up_if_stuck()
            writing.result()
        finally:
            writing.cancel()
            await asyncio.wait([writing])
        meter.update(done + sum(s.size for s in shards), files + sum(s.files for s in shards))

    def _give_up_if_stuck(self) -> None:
        for then, path in (pulse.last_sign() for pulse in self._pulses):
            if then and time.monotonic() - then > stalls.MOST_STALLS * stalls.RESTART_SECONDS:
                raise standstill(self._work.sides.volume.shown(os.fsdecode(path)))

    def _write(self, shards: list[Shard], stop: Stop) -> None:
        if self._crew.most > 1:
            # Large files first, so that the workers end together. Else in the order of the tree.
            shards.sort(key=lambda shard: -(shard.cost // (4 * SHARD_COST)))
        outcome = self._work.outcome
        with watched(self._work.sides.volume, self._crew.most, stop, self._warn) as self._pulses:
            turns = spread(self._worker, shards[::-1], self._crew, stop, are_long=True)
            with contextlib.closing(turns):
                for found in turns:
                    outcome.add(found)
                    if outcome.target_full:
                        return

    @contextlib.contextmanager
    def _worker(self, number: int) -> Iterator[Turn[Shard, Outcome]]:
        sides, pulse = self._work.sides, self._pulses[number]

        def advance(size: int, files: int) -> None:
            self._sizes[number] += size
            self._files[number] += files
            while self._limit and (ahead := self._seconds_ahead(self._limit)) > 0:
                time.sleep(min(ahead, _LONGEST_SLEEP))
                pulse.check()
            if not files:
                pulse.check()

        filler = Filler(sides, pulse, advance)

        def turn(pending: list[Shard]) -> Outcome:
            listed, filler.outcome = read_names(draft, shard := pending.pop()), Outcome()
            if shard.cargo == "sparse":
                paths = [child(folder, name) for folder, names in listed for name in names]
                pulse.at(paths[0])
                filler.outcome = copy_sparse(sides, paths, advance)
            else:
                for folder, names in listed:
                    filler.fill(folder, names)
            pulse.rest()
            return filler.outcome

        with opened(self._work.draft) as draft:
            yield turn

    def _seconds_ahead(self, limit: int) -> float:
        return self._began + sum(self._sizes) / limit - time.monotonic()
