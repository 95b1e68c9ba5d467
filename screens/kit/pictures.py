"""Bars, a tree and a graph, in ASCII. Their letters say what their colours do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from textual.content import Content

from screens.kit.text import GOOD, text
from zinstall.model.disk import Disk
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.paths import enclosing
from zinstall.model.room import Picture, Segment
from zinstall.model.text import printable, size_text
from zinstall.planner.room.pictures import cells, short_name
from zinstall.planner.text.wording import TUNED

_STYLES = {
    "old": "ansi_bright_white on ansi_red",
    "new": "ansi_bright_white on ansi_blue",
    "kept": "ansi_black on ansi_white",
    "free": "",
}
_ROLES = {"efi": "EFI", "swap": "swap"}


def bar(segments: Sequence[Segment]) -> Content:
    drawn = (text("|", (label, _STYLES[segment.kind])) for label, segment in cells(segments))
    return Content("").join([*drawn, text("|")])


def picture_bar(picture: Picture) -> Content:
    return text(f"{picture.title:10}") + bar(picture.segments)


def disk_bars(layout: Layout, disk: Disk, planned: TargetDisk) -> Iterator[Content]:
    """Of a disk that is erased whole."""
    holders = [child for child in disk.children if child.kind == "part"] or [disk] * bool(
        disk.filesystem
    )
    before = [Segment(name=short_name(d), size=d.size, kind="old") for d in holders]
    if (rest := disk.size - sum(segment.size for segment in before)) > disk.size // 100:
        free = Segment(name="free", size=rest, kind="free")
        before.append(free if disk.examined else free.but(name="?", kind="old"))
    names = _ROLES | {pool.role: pool.name for pool in layout.pools}
    after = [
        Segment(name=names[p.role], size=p.size, kind="new")
        for p in planned.partitions
        if p.role in names
    ]
    name = printable(disk.path.removeprefix("/dev/"))
    yield text(f"{name:8.8} now   ") + bar(before)
    yield text(f"{'':8} after ") + bar(after)


def dataset_tree(layout: Layout, sizes: Mapping[str, int]) -> Iterator[str]:
    """`sizes` are by folder, and empty until the files are scanned."""
    holders = layout.mounted_datasets
    held = dict.fromkeys(holders.values(), 0)
    for place, size in sizes.items():
        held[holders[enclosing(place, holders) or "/"]] += size
    datasets = {dataset.name: dataset for dataset in layout.datasets}
    below = defaultdict(list)
    for name in datasets:
        below[name.rpartition("/")[0]].append(name)

    def branch(name: str, stem: str) -> Iterator[tuple[str, str]]:
        children = below[name]
        for child in children:
            is_last = child == children[-1]
            yield f"{stem}{'`' if is_last else '|'}- {child.rpartition('/')[2]}", child
            yield from branch(child, stem + ("   " if is_last else "|  "))

    rows = [row for pool in layout.pools for row in ((pool.name, ""), *branch(pool.name, ""))]
    width = max(len(drawn) for drawn, _ in rows)
    for drawn, name in rows:
        if name not in held:
            yield drawn
            continue
        dataset, size_column = datasets[name], f"{size_text(held[name]):>9}  " if sizes else ""
        tuning = "".join(f"  {k}={v}" for k, v in dataset.properties.items() if k in TUNED)
        yield f"{drawn:{width}}  {size_column}{dataset.mountpoint}{tuning}"


def speed_graph(speeds: Sequence[float], width: int, height: int) -> Iterator[Content]:
    """The newest is on the right. Each line has three steps."""
    labels = 12
    shown = list(speeds)[-max(width - labels, 1) :]
    peak = max(shown, default=0) or 1
    for line in reversed(range(height)):
        steps = (round(speed / peak * height * 3) - line * 3 for speed in shown)
        label = f"{size_text(peak)}/s" if line == height - 1 else "0" if line == 0 else ""
        marks = "".join(" .:#"[min(max(step, 0), 3)] for step in steps)
        yield text(f"{label:>{labels - 2}} |", (marks, GOOD))
