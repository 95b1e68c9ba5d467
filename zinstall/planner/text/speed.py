"""The size of a benchmark, and two of them side by side, in words and bars."""

import time
from collections.abc import Iterator, Sequence

from zinstall.model.errors import Refused
from zinstall.model.sizes import GIB, MIB, short_size
from zinstall.model.speed import Figure, Measurement
from zinstall.model.text import counted, printable, size_text

FULL_SECONDS, QUICK_SECONDS = 60, 5
_FULL_SIZE, _QUICK_SIZE, _STEP = 16 * GIB, 256 * MIB, 16 * MIB
_BAR = 24


def scratch_size(free: int, quick: bool) -> int:
    """A quarter of the free space at most, since ZFS writes each change to a new place."""
    size = min(_QUICK_SIZE if quick else _FULL_SIZE, free // 4) // _STEP * _STEP
    if not size:
        raise Refused(
            f"Only {size_text(free)} is free there, and {size_text(4 * _STEP)} is needed."
        )
    return size


def workload_text(block: int, jobs: int, fsync: bool) -> str:
    return f"{short_size(block)}, {counted(jobs, 'job')}{', fsync' * fsync}"


def compared(runs: Sequence[Measurement]) -> list[Measurement]:
    """The latest, and the one that it is best held against: the last from before ZFS."""
    *earlier, latest = runs

    def fit(run: Measurement) -> tuple[bool, ...]:
        is_across = (run.filesystem == "zfs") != (latest.filesystem == "zfs")
        return is_across, run.seconds == latest.seconds, run.folder == latest.folder

    return [max(reversed(earlier), key=fit), latest] if earlier else [latest]


def _names(runs: Sequence[Measurement]) -> list[str]:
    names = [printable(run.filesystem)[:8] for run in runs]
    return names if len(set(names)) == len(names) else ["before", "after"]


def _figures(runs: Sequence[Measurement]) -> Iterator[tuple[str, tuple[Figure, ...]]]:
    for figures in zip(*(run.figures for run in runs), strict=False):
        yield workload_text(figures[0].block, figures[0].jobs, figures[0].fsync), figures


def heading_lines(runs: Sequence[Measurement]) -> Iterator[str]:
    for name, run in zip(_names(runs), runs, strict=True):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.time))
        test = f"{size_text(run.size)}, {run.seconds} s a test"
        yield printable(f"{name}: {when}, {run.folder} on {run.source}, {test}")


def table_lines(runs: Sequence[Measurement]) -> Iterator[str]:
    yield (
        f"{'Random, per second':26}"
        + "".join(f"{name:>12}" for name in _names(runs))
        + (f"{'ratio':>9}" * (len(runs) > 1))
    )
    for label, figures in _figures(runs):
        for kind, speeds in (
            ("read", [f.read for f in figures]),
            ("write", [f.write for f in figures]),
        ):
            ratio = f"{speeds[-1] / speeds[0]:8.2f}x" if len(speeds) > 1 and speeds[0] else ""
            cells = "".join(f"{size_text(speed):>12}" for speed in speeds)
            yield f"{label if kind == 'read' else '':21}{kind:5}{cells}{ratio}"


def bar_lines(runs: Sequence[Measurement]) -> Iterator[str]:
    """Reads and writes together. Two runs are scaled test by test, and one over all its tests."""
    fastest = max(figure.read + figure.write for run in runs for figure in run.figures)
    for label, figures in _figures(runs):
        speeds = [figure.read + figure.write for figure in figures]
        most = (max(speeds) if len(runs) > 1 else fastest) or 1
        for row, (name, speed) in enumerate(zip(_names(runs), speeds, strict=True)):
            bar = "=#"[row] * max(round(_BAR * speed / most), 1)
            yield f"{'' if row else label:21}{name:9}{bar:{_BAR}} {size_text(speed)}/s"


def caveats(runs: Sequence[Measurement]) -> Iterator[str]:
    """Where a figure is better than the disk is."""
    for name, run in zip(_names(runs), runs, strict=True):
        if run.filesystem in ("tmpfs", "ramfs"):
            yield f"{name}: this folder is in memory, so no disk was measured."
        elif run.size < run.memory and run.filesystem == "zfs":
            yield (
                f"{name}: the files fit in ZFS's cache, which fio cannot empty as it does for "
                "other filesystems. That flatters every figure, the reads most."
            )
        elif run.size < run.memory:
            yield f"{name}: the files fit in memory, so the cache flatters the tests without fsync."
        if run.compression not in ("", "off"):
            yield (
                f"{name}: {run.compression} compression is on. The test's data is random, so it "
                "gains nothing here, where real files often do."
            )
        if run.ignores_fsync:
            yield f"{name}: sync=disabled turns fsync into nothing, which flatters those tests."
    if len({(run.size, run.seconds) for run in runs}) > 1:
        yield "The runs differ in size or length, so compare them with care."
    if len(runs) == 1:
        yield "This run is saved. Another, such as after the conversion, is shown beside it."
