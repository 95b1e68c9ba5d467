"""One pass over a set of volumes: scan, rsync, flags, flush."""

import heapq
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from stat import S_IFREG

from zinstall.model.errors import Failure
from zinstall.model.text import size_text
from zinstall.model.transfer import Difference, Volume
from zinstall.system.files import flush_filesystem
from zinstall.system.flags import set_flags
from zinstall.system.host import Host
from zinstall.system.processes import files_mapped_writable
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer.inventory import inventory_path, mark_pass_ended
from zinstall.transfer.meter import Meter, Report
from zinstall.transfer.prepare import Work, prepare
from zinstall.transfer.rsync import run_rsync
from zinstall.transfer.walk import walk

LARGEST_NAMED = 20


@dataclass
class PassResult:
    size: int = 0
    files: int = 0
    problems: list[Difference] = field(default_factory=list)
    vanished: list[str] = field(default_factory=list)
    target_full: bool = False
    """Then `problems` are the largest files that did not arrive."""


@dataclass(frozen=True)
class Copier:
    host: Host
    inventories: Path
    rules_file: str
    report: Report
    delete: bool = True

    async def copy(self, volumes: list[Volume], activity: str = "Copying") -> PassResult:
        works = await in_thread(partial(self._prepare, volumes))
        result = PassResult(size=sum(w.size for w in works), files=sum(w.files for w in works))
        meter = Meter(activity, self.report, result.size)
        for volume, work in zip(volumes, works, strict=True):
            base = (meter.done, meter.files)
            outcome = await run_rsync(
                self.host, volume, self.rules_file, self.delete, partial(_advance, meter, base)
            )
            if outcome.target_full:
                return PassResult(
                    problems=await in_thread(partial(_largest_missing, volumes)), target_full=True
                )
            _advance(meter, base, work.size, work.files)
            result.problems += outcome.problems
            result.vanished += outcome.vanished
        meter.publish()
        result.problems += await in_thread(partial(self._finish, volumes, works))
        return result

    def _prepare(self, volumes: list[Volume], stop: Stop) -> list[Work]:
        meter = Meter("Looking for changes", self.report)
        mapped = files_mapped_writable(self.host)
        works = []
        for volume in volumes:
            if os.path.islink(volume.source) or not os.path.isdir(volume.source):
                raise Failure(f"{volume.name} is no longer a directory. Put it back, then resume.")
            os.makedirs(volume.target, exist_ok=True)
            inventory = inventory_path(self.inventories, volume)
            works.append(prepare(volume, inventory, mapped, self.delete, meter.count, stop))
        return works

    def _finish(self, volumes: list[Volume], works: list[Work], _: Stop) -> list[Difference]:
        problems = []
        for volume, work in zip(volumes, works, strict=True):
            for path, flags in work.flagged:
                try:
                    set_flags(path, flags)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    relative = os.fsdecode(path)[len(volume.target) :].lstrip("/")
                    what = f"its chattr flags cannot be set: {error.strerror}"
                    problems.append(Difference(path=volume.shown(relative), what=what))
            flush_filesystem(os.fsencode(volume.target))
            mark_pass_ended(inventory_path(self.inventories, volume))
        return problems


def _advance(meter: Meter, base: tuple[int, int], size: int, files: int) -> None:
    meter.update(base[0] + size, base[1] + files)


def _largest_missing(volumes: list[Volume], stop: Stop) -> list[Difference]:
    missing = (
        (min(source.size, source.allocated), volume.shown(os.fsdecode(pair.relative)))
        for volume in volumes
        for pair in walk(volume, stop)
        if (source := pair.source) and source.kind == S_IFREG
        if not pair.target or (pair.target.size, pair.target.mtime) != (source.size, source.mtime)
    )
    return [
        Difference(path=path, what=size_text(size))
        for size, path in heapq.nlargest(LARGEST_NAMED, missing)
    ]
