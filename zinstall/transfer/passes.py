"""One pass over a set of volumes: scan, new files, rsync, folders, flags, flush."""

import heapq
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from stat import S_IFREG, S_IRWXU

from zinstall.model.errors import Failure
from zinstall.model.progress import Report
from zinstall.model.text import size_text
from zinstall.model.transfer import Difference, Volume
from zinstall.system.files import flush_filesystem
from zinstall.system.host import Host
from zinstall.system.load import Crew, suitable_crew
from zinstall.system.open_files import files_mapped_writable
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer.clearing import set_flags_in
from zinstall.transfer.complaints import CHANGED, Outcome, may_come_of_a_change
from zinstall.transfer.folders import close_folders
from zinstall.transfer.inventory import (
    Inventory,
    draft_path,
    inventory_path,
    mark_pass_ended,
    mark_pass_stopped,
    opened,
    racy_from,
)
from zinstall.transfer.listing import VANISHED, SourceAndTarget
from zinstall.transfer.meter import Meter
from zinstall.transfer.motion import Motion, doubt_what_moved, vouch_for_copies
from zinstall.transfer.prepare import Work, prepare
from zinstall.transfer.sending import Sender
from zinstall.transfer.shards import touched_folders
from zinstall.transfer.stalls import Pulse, Warn
from zinstall.transfer.walk import walk
from zinstall.transfer.writing import Writer

LARGEST_NAMED = 20


@dataclass
class PassResult:
    size: int = 0
    files: int = 0
    problems: list[Difference] = field(default_factory=list)
    vanished: list[str] = field(default_factory=list)
    changing: list[Difference] = field(default_factory=list)
    """They failed because they changed just then, so another pass may bring them."""
    has_moved: bool = False
    """A folder may have been elsewhere meanwhile. The next pass reads what was sent from it."""
    target_full: bool = False
    """Then `problems` are the largest files that did not arrive."""


@dataclass(frozen=True)
class Copier:
    host: Host
    inventories: Path
    rules_file: str
    report: Report
    warn: Warn
    delete: bool = True
    workers: int | None = None
    """None for as many as suit the machine."""
    bytes_per_second: int | None = None
    holder: str | None = None
    """Give the same one for as long as nothing but the passes can write to the target."""
    is_read_only: bool = False
    """Of the source, in which nothing can then be mapped for writing."""

    async def copy(self, volumes: list[Volume], activity: str = "Copying") -> PassResult:
        crew = suitable_crew(self.host, [volume.source for volume in volumes], self.workers)
        works: list[Work] = []
        try:
            works = await in_thread(partial(self._prepare, volumes, crew))
            result = PassResult(size=sum(w.size for w in works), files=sum(w.files for w in works))
            meter = Meter(activity, self.report, result.size, result.files)
            result.target_full = await self._send(works, crew, meter)
            meter.publish()
            for work in works:
                if not result.target_full:
                    await in_thread(partial(self._finish, work, result))
        finally:
            for volume in volumes:
                inventory = inventory_path(self.inventories, volume)
                draft_path(inventory).unlink(missing_ok=True)
                if works:
                    mark_pass_stopped(inventory)
        if result.target_full:
            largest = await in_thread(partial(_largest_missing, volumes))
            return PassResult(problems=largest, target_full=True)
        return result

    async def _send(self, works: list[Work], crew: Crew, meter: Meter) -> bool:
        """Whether the target is full."""
        limit = self.bytes_per_second
        for work in works:
            await Writer(work, crew, self.warn, limit).write(meter)
            if work.outcome.target_full:
                return True
        await Sender(self.host, self.rules_file, meter, self.warn, crew.cores, limit).send(works)
        return any(work.outcome.target_full for work in works)

    def _prepare(self, volumes: list[Volume], crew: Crew, stop: Stop) -> list[Work]:
        meter = Meter("Looking for changes", self.report)
        scan = partial(prepare, crew=crew, holder=self.holder, racy=racy_from(), warn=self.warn)
        sources = [volume.source for volume in volumes]
        mapped = set() if self.is_read_only else files_mapped_writable(self.host, sources)
        # Before any scan, since one volume's folder is made inside another's.
        for volume in volumes:
            is_direct = all(os.path.realpath(top) == top for top in (volume.source, volume.target))
            if not (is_direct and os.path.isdir(volume.source)):
                raise Failure(f"{volume.name} is no longer a directory. Put it back, then resume.")
            os.makedirs(volume.target, S_IRWXU, exist_ok=True)
        return [
            scan(v, inventory_path(self.inventories, v), mapped, self.delete, meter, stop)
            for v in volumes
        ]

    def _finish(self, work: Work, result: PassResult, _: Stop) -> None:
        sides, outcome = work.sides, work.outcome
        volume, inventory = sides.volume, inventory_path(self.inventories, sides.volume)
        with opened(work.draft) as draft:
            failed = close_folders(sides, touched_folders(draft))
        for path, error in failed.items():
            outcome.fail(volume, path, error.strerror or "", of_attributes=True)
        if outcome.target_full:
            result.target_full = True
            return
        for path, flags in work.flagged:
            try:
                set_flags_in(sides.copy, path, flags)
            except VANISHED:
                continue
            except OSError as error:
                outcome.fail(volume, path, f"its chattr flags cannot be set: {error.strerror}")
        _sort_out(sides, inventory, outcome, result)
        result.has_moved |= doubt_what_moved(sides, inventory)
        for mount in ("", *volume.target_mounts):
            flush_filesystem(sides.target + os.fsencode(mount))
        vouch_for_copies(sides, inventory, outcome.problems)
        mark_pass_ended(inventory, not outcome.problems and not outcome.vanished)


def _sort_out(
    sides: SourceAndTarget, inventory: Path, outcome: Outcome, result: PassResult
) -> None:
    """A failure is put down to a change only if a change explains it, and there was one."""
    shown = sides.volume.shown
    for path in sorted(set(outcome.vanished)):
        if os.path.lexists(sides.source + path):
            outcome.problems.setdefault(path, CHANGED)
        else:
            result.vanished.append(shown(os.fsdecode(path)))
    with Inventory(inventory) as known:
        motion = Motion(sides, known)
        for path, cause in sorted(outcome.problems.items()):
            if cause == CHANGED or (may_come_of_a_change(cause) and motion.has_moved_on(path)):
                result.changing.append(Difference(path=shown(os.fsdecode(path)), what=CHANGED))
            else:
                result.problems.append(Difference(path=shown(os.fsdecode(path)), what=cause))


def _largest_missing(volumes: list[Volume], stop: Stop) -> list[Difference]:
    missing = (
        (min(source.size, source.allocated), volume.shown(os.fsdecode(pair.relative)))
        for volume in volumes
        for pair in walk(volume, Pulse(stop))
        if (source := pair.source) and source.kind == S_IFREG
        if not pair.target or (pair.target.size, pair.target.mtime) != (source.size, source.mtime)
    )
    return [
        Difference(path=path, what=size_text(size))
        for size, path in heapq.nlargest(LARGEST_NAMED, missing)
    ]
