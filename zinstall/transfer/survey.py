"""The scan before anything is written: how much room is needed, and what cannot be kept."""

import contextlib
import os
import time
from collections import Counter, defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import partial
from stat import S_IFDIR, S_IFREG

from zinstall.model.finding import warning
from zinstall.model.progress import Progress, Report
from zinstall.model.survey import Survey
from zinstall.model.text import some_of
from zinstall.model.transfer import Volume
from zinstall.system.load import Crew
from zinstall.system.spreading import Turn, spread
from zinstall.system.threads import Stop
from zinstall.transfer.entry import Entry, attribute_names, is_portable
from zinstall.transfer.listing import PATH_MAX, TURN_SECONDS
from zinstall.transfer.meter import Meter
from zinstall.transfer.sampling import Sampler
from zinstall.transfer.stalls import Pulse, watched
from zinstall.transfer.walk import Pair, Step, walk_on

# A dnode, a directory entry and their second copies, after metadata compression.
_BYTES_PER_ENTRY = 1024
_RECORD = 128 * 1024
_EMBEDDED = 112
_EXAMPLES = 5
_LOSSES = {
    "unreadable": ("These cannot be read", "Mend or exclude them, or the copy will stop and ask."),
    "long-path": (
        "These paths are too long for rsync",
        "Shorten or exclude them, or the copy will stop and ask.",
    ),
    "split-link": (
        "These hard links cross datasets, and become separate files",
        "To keep them linked, drop the dataset between them.",
    ),
    "foreign-attribute": (
        "These have attributes that only their present filesystem knows",
        "The files are copied without those.",
    ),
}


@dataclass
class _Found:
    """In one turn of a worker."""

    entries: int = 0
    room: int = 0
    losses: list[tuple[str, str]] = field(default_factory=list)
    singly: list[tuple[bytes, Entry]] = field(default_factory=list)
    """Hard links and files to be sampled, whose room is not yet counted."""


def survey(
    volumes: list[Volume],
    block_size: int,
    crew: Crew,
    report: Report,
    stop: Stop,
    is_tight: bool = False,
) -> Survey:
    if is_tight:
        crew = Crew(1, 1)  # the samples follow the walk, and have to be the same in every scan
    sampler, meter = Sampler(block_size), Meter("Scanning the source", report)
    sizes: dict[str, int] = {}
    first_links: dict[tuple[int, int], tuple[str, bytes]] = {}
    counts: Counter[str] = Counter()
    examples: dict[str, list[str]] = defaultdict(list)

    def lose(code: str, text: str) -> None:
        counts[code] += 1
        examples[code] = sorted([*examples[code], text])[:_EXAMPLES]

    def count_singly(volume: Volume, relative: bytes, entry: Entry) -> None:
        if entry.is_hard_linked:
            name, first = first_links.setdefault(entry.identity, (volume.name, relative))
            if name != volume.name:
                other = os.path.join(name, os.fsdecode(first))
                lose("split-link", f"{volume.shown(os.fsdecode(relative))} = {other}")
            elif first != relative:
                first_links[entry.identity] = name, min(first, relative)
                return
        sizes[volume.name] += _room_for(entry, block_size)
        if is_tight and entry.kind == S_IFREG:
            path = os.path.join(os.fsencode(volume.source), relative)
            sampler.add(path, volume.shown(os.fsdecode(relative)), min(entry.size, entry.allocated))

    for volume in volumes:
        sizes[volume.name] = 0
        with contextlib.closing(_turns(volume, block_size, is_tight, crew, report, stop)) as turns:
            for found in turns:
                meter.update(0, meter.files + found.entries)
                sizes[volume.name] += found.room
                for loss in found.losses:
                    lose(*loss)
                for relative, entry in found.singly:
                    count_singly(volume, relative, entry)
    findings = tuple(
        warning(code, f"{what}: {some_of(examples[code], total=counts[code])}.", advice)
        for code, (what, advice) in _LOSSES.items()
        if counts[code]
    )
    return Survey(
        entries=meter.files,
        sizes=sizes,
        findings=findings,
        compressible=sampler.compressible(),
        largest=sampler.largest(),
    )


def _turns(
    volume: Volume, block_size: int, is_tight: bool, crew: Crew, report: Report, stop: Stop
) -> Generator[_Found, None, None]:
    def turn(pulse: Pulse, pending: list[Step]) -> _Found:
        found, deadline = _Found(), time.monotonic() + TURN_SECONDS
        for pair in walk_on(volume, pulse, pending):
            found.entries += 1
            if loss := _loss(pair):
                shown = volume.shown(os.fsdecode(pair.relative))[:200]
                found.losses.append((loss[0], shown + loss[1]))
            if (entry := pair.source) and (is_tight or entry.is_hard_linked):
                found.singly.append((pair.relative, entry))
            elif entry:
                found.room += _room_for(entry, block_size)
            if time.monotonic() > deadline:
                break
        pulse.rest()
        return found

    def worker(number: int) -> contextlib.AbstractContextManager[Turn[Step, _Found]]:
        return contextlib.nullcontext(partial(turn, pulses[number]))

    # Nothing else reports while this stands still, so the progress line can say it.
    with watched(volume, crew.most, stop, lambda text: report(Progress(activity=text))) as pulses:
        yield from spread(worker, [(b"", True, False)], crew, stop)


def _loss(pair: Pair) -> tuple[str, str] | None:
    if max(len(pair.source_path), len(pair.target_path)) >= PATH_MAX:
        return "long-path", "..."
    if pair.error:
        return "unreadable", f" ({pair.error})"
    try:
        foreign = [name for name in attribute_names(pair.source_path) if not is_portable(name)]
    except OSError:
        return None
    return ("foreign-attribute", f" ({foreign[0]})") if foreign else None


def _room_for(entry: Entry, block_size: int) -> int:
    if entry.kind not in (S_IFREG, S_IFDIR) or entry.size <= _EMBEDDED:
        return _BYTES_PER_ENTRY
    # Holes take no room; a compressed source also shows as fewer blocks, and will compress again.
    data = min(entry.size, entry.allocated)
    pointer_blocks = 2 * block_size + data // 500 if data > _RECORD else 0
    return _BYTES_PER_ENTRY + -(-data // block_size) * block_size + pointer_blocks
