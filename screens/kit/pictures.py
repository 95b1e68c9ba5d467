"""Bars, a tree and a graph, in ASCII. Their letters say what their colours do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from textual.content import Content

from screens.kit.text import GOOD, text
from zinstall.model.disk import Disk
from zinstall.model.layout import Layout, TargetDisk
from zinstall.model.paths import enclosing
from zinstall.model.text import printable, size_text
from zinstall.planner.text.wording import TUNED

BAR_WIDTH = 60
_OLD, _NEW = "ansi_bright_white on ansi_red", "ansi_bright_white on ansi_blue"
_NAMES = {
    "zfs_member": "ZFS",
    "crypto_LUKS": "LUKS",
    "LVM2_member": "LVM",
    "linux_raid_member": "md",
}
_ROLES = {"efi": "EFI", "swap": "swap"}
_LEAST_CELLS = 5


def bar(parts: Sequence[tuple[str, int]], style: str) -> Content:
    """Sizes are to scale, except that a small part gets room for its name."""
    if len(parts) > (most := BAR_WIDTH // (_LEAST_CELLS + 1)):
        parts = [*parts[: most - 1], ("more", sum(size for _, size in parts[most - 1 :]))]
    spare = BAR_WIDTH - (_LEAST_CELLS + 1) * len(parts)
    total = sum(size for _, size in parts) or 1
    widths = [_LEAST_CELLS + spare * size // total for _, size in parts]
    widths[widths.index(max(widths))] += BAR_WIDTH - len(parts) - sum(widths)
    cells: list[str | tuple[str, str]] = []
    for (name, size), width in zip(parts, widths, strict=True):
        label = max(
            (n for n in (name[:width], f"{name} {size_text(size)}") if len(n) <= width), key=len
        )
        cells += ["|", (label.center(width), "" if name == "free" else style)]
    return text(*cells, "|")


def disk_bars(layout: Layout, disk: Disk, planned: TargetDisk) -> Iterator[Content]:
    holders = [child for child in disk.children if child.kind == "part"] or [disk] * bool(
        disk.filesystem
    )
    before = [
        (_NAMES.get(d.filesystem or "", printable(d.filesystem or "?")), d.size) for d in holders
    ]
    if (free := disk.size - sum(size for _, size in before)) > disk.size // 100:
        before.append(("free" if disk.examined else "?", free))
    names = _ROLES | {pool.role: pool.name for pool in layout.pools}
    after = [(names[p.role], p.size) for p in planned.partitions if p.role in names]
    name = printable(disk.path.removeprefix("/dev/"))
    yield text(f"{name:8.8} now   ") + bar(before, _OLD)
    yield text(f"{'':8} after ") + bar(after, _NEW)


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
