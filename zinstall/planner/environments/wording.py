"""Saved states in words, shared by the wizard and the plain commands."""

import time
from collections.abc import Iterator, Sequence

from zinstall.model.environments import Comparison, PackageChange, Rollback, SavedState, Version
from zinstall.model.text import counted, printable, size_text, some_of

_MARKS = {"added": "+", "removed": "-", "changed": "M"}
SET_UP_TEXT = (
    "/boot/grub and zinstall's own files get datasets that no rollback touches, and the initramfs "
    "and GRUB are set up anew."
)
ENABLED_TEXT = "From now on, the system is saved before each run of apt that changes packages."
DISABLED_TEXT = "The system is no longer saved before apt runs, so upgrades have no fallback."


def _when(moment: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def roles(state: SavedState) -> list[str]:
    marks = {
        "running": state.running,
        "default": state.default,
        "next boot only": state.once,
        "fallback": state.fallback,
        "kept": state.kept,
        "cannot start": bool(state.why_not),
    }
    return [word for word, applies in marks.items() if applies]


def reason(state: SavedState, most_packages: int = 3) -> str:
    if state.kind == "environment":
        return ", ".join(filter(None, ("boot environment", state.why)))
    names = [name for name in state.packages if not name.startswith("+")]
    more = sum(int(name) for name in state.packages if name[1:].isdigit() and name[0] == "+")
    listed = some_of(names, most_packages, len(names) + more)
    return printable(f"{state.why}: {listed}" if names else state.why)


def state_table(states: Sequence[SavedState]) -> list[str]:
    rows = [("NAME", "CREATED", "KERNEL", "SIZE", "WHY")]
    for state in states:
        why = reason(state) + f" [{', '.join(roles(state))}]" * bool(roles(state))
        kernel = state.kernel or "-"
        rows.append((state.name, _when(state.created), kernel, size_text(state.size), why))
    return _aligned(rows)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def state_line(state: SavedState) -> str:
    return f"{_when(state.created)}  {state.name}  {', '.join(roles(state)) or reason(state, 1)}"


def state_details(state: SavedState) -> list[str]:
    return [
        f"Made on {_when(state.created)} ({reason(state, 20) or 'no reason is recorded'}).",
        *[f"It starts Linux {state.kernel}."] * bool(state.kernel),
        f"It alone holds {size_text(state.size)}.",
        *[f"It is marked: {', '.join(roles(state))}."] * bool(roles(state)),
    ]


def destroying_text(name: str, along: Sequence[str]) -> str:
    snapshots = f", and with it the snapshots {some_of(along, 12)}" * bool(along)
    return f"This destroys {name} for good{snapshots}."


def _package_text(change: PackageChange) -> str:
    if change.then and change.now:
        return f"M {change.name} {change.then} -> {change.now}"
    return f"+ {change.name} {change.now}" if change.now else f"- {change.name} {change.then}"


def comparison_lines(comparison: Comparison, most: int | None = None) -> Iterator[str]:
    packages, files = comparison.packages, comparison.files
    yield (
        f"Since {comparison.name}, there are changes to {counted(len(packages), 'package')} and "
        f"{counted(len(files), 'file')} in the root dataset and /boot."
    )
    yield from map(_package_text, packages[:most])
    yield from (f"{_MARKS[file.change]} {printable(file.path)}" for file in files[:most])
    if most and max(len(packages), len(files)) > most:
        yield f"`zinstall snapshots diff {comparison.name}` lists all of them."


def rollback_lines(rollback: Rollback) -> Iterator[str]:
    state, becomes = rollback.state, rollback.becomes
    boots = "The next boot, and only that one, starts" if rollback.once else "Boots will start"
    origin = f", made from {state.name} of {_when(state.created)}" * bool(state.snapshot)
    yield f"{boots} the boot environment {becomes}{origin}."
    if becomes == rollback.leaves:
        yield "That is the present one, so no file changes."
        return
    yield "The root dataset and /boot go back, and with them /etc, /usr, /opt and most of /var/lib."
    if names := [change.name for change in rollback.packages]:
        yield f"These packages differ there: {some_of(names, 12)}."
    for place, kind in rollback.data.items():
        yield f"Caution: {printable(place)} ({kind}) lies in the root dataset, and goes back too."
    if rollback.untouched:
        yield f"These stay current: {some_of(rollback.untouched, 12)}."
    yield f"Nothing is destroyed. The present state stays as {rollback.leaves}."
    if rollback.sets_up:
        yield f"This system has no boot environments yet. First, {SET_UP_TEXT}"


def rolled_back_text(rollback: Rollback) -> str:
    if rollback.becomes == rollback.leaves:
        return f"The next boot starts {rollback.becomes}, which is running now."
    if rollback.once:
        return f"Reboot to try {rollback.becomes}. The boot after that starts the default again."
    return (
        f"Reboot to start {rollback.becomes}. Until then, changes to the system stay in "
        f"{rollback.leaves}, to which `zinstall rollback {rollback.leaves}` returns."
    )


def version_table(versions: Sequence[Version]) -> list[str]:
    rows = [("MODIFIED", "SIZE", "SNAPSHOT", "")]
    for version in versions:
        kind = [version.kind] * (version.kind != "file")
        remark = ", ".join(kind + ["as it is now"] * version.is_current)
        rows.append((_when(version.modified), size_text(version.size), version.snapshot, remark))
    return _aligned(rows)
