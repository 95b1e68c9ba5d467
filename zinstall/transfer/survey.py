"""The scan before anything is written: how much room is needed, and what cannot be kept."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from stat import S_IFDIR, S_IFREG

from zinstall.model.finding import warning
from zinstall.model.progress import Progress, Report
from zinstall.model.survey import Survey
from zinstall.model.text import some_of
from zinstall.model.transfer import Volume
from zinstall.system.threads import Stop
from zinstall.transfer.entry import Entry, attribute_names, is_portable
from zinstall.transfer.listing import PATH_MAX
from zinstall.transfer.meter import Meter
from zinstall.transfer.sampling import Sampler
from zinstall.transfer.stalls import watched
from zinstall.transfer.walk import Pair, walk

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


def survey(
    volumes: list[Volume], block_size: int, report: Report, stop: Stop, is_tight: bool = False
) -> Survey:
    sampler = Sampler(block_size)
    meter = Meter("Scanning the source", report)
    sizes: dict[str, int] = {}
    first_links: dict[tuple[int, int], tuple[str, bytes]] = {}
    counts: Counter[str] = Counter()
    examples: dict[str, list[str]] = defaultdict(list)

    def lose(code: str, text: str) -> None:
        counts[code] += 1
        if counts[code] <= _EXAMPLES:
            examples[code].append(text)

    def pairs(volume: Volume) -> Iterator[Pair]:
        # Nothing else reports while this stands still, so the progress line can say it.
        with watched(volume, 1, stop, lambda text: report(Progress(activity=text, done=0))) as (
            pulse,
        ):
            yield from walk(volume, pulse, with_target=False)

    for volume in volumes:
        size = 0
        for pair in pairs(volume):
            meter.count()
            if loss := _loss(pair):
                lose(loss[0], f"{volume.shown(os.fsdecode(pair.relative))[:200]}{loss[1]}")
            if (entry := pair.source) is None:
                continue
            if entry.is_hard_linked:
                name, relative = first_links.setdefault(
                    entry.identity, (volume.name, pair.relative)
                )
                if name != volume.name:
                    other = os.path.join(name, os.fsdecode(relative))
                    lose("split-link", f"{volume.shown(os.fsdecode(pair.relative))} = {other}")
                elif relative != pair.relative:
                    continue
            size += _room_for(entry, block_size)
            if is_tight and entry.kind == S_IFREG:
                shown = volume.shown(os.fsdecode(pair.relative))
                sampler.add(pair.source_path, shown, min(entry.size, entry.allocated))
        sizes[volume.name] = size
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
