"""Compares a target with its source."""

import contextlib
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from zinstall.model.progress import Report
from zinstall.model.transfer import Difference, Volume
from zinstall.system.host import Host
from zinstall.system.load import Crew, suitable_crew
from zinstall.system.spreading import Turn, spread
from zinstall.system.threads import Stop
from zinstall.transfer.inspection import Inspection, Inspector, Observations
from zinstall.transfer.inventory import (
    Inventory,
    PassState,
    add_records,
    adopt_draft,
    connect,
    draft_path,
    inventory_path,
    new_draft,
    read_standing,
)
from zinstall.transfer.links import Links
from zinstall.transfer.listing import Folder, SourceAndTarget
from zinstall.transfer.meter import Meter
from zinstall.transfer.stalls import Warn, watched

MOST_LISTED = 10_000


@dataclass
class Verdict:
    entries: int = 0
    differences: list[Difference] = field(default_factory=list)
    difference_count: int = 0
    left_behind: list[str] = field(default_factory=list)
    """Paths that changed on the source after the pass that is being judged."""
    left_behind_count: int = 0
    compared: int = 0
    """The entries that were compared this time. The others were earlier, and are unchanged."""


def verify(
    volumes: list[Volume],
    content: bool,
    inventories: Path | None,
    report: Report,
    warn: Warn,
    stop: Stop,
    *,
    workers: int | None = None,
    holder: str | None = None,
    accepted: Collection[str] = (),
    is_read_only: bool = False,
) -> Verdict:
    """With `inventories`, judge against the source as the last pass saw it.

    With that pass's `holder` too, skip what an earlier call has proven, and record what this does.
    A source that `is_read_only` since before that pass is not searched for later changes.
    """
    verdict, now = Verdict(), PassState.now(holder)
    meter = Meter("Comparing contents" if content else "Comparing", report)
    crew = suitable_crew(Host(), [volume.source for volume in volumes], workers)
    depth = "content" if content else "metadata"
    for volume in volumes:
        path = inventory_path(inventories, volume) if inventories else None
        last = read_standing(path) if path else None
        is_held = last is not None and now.is_held_since(last)
        inspection = Inspection(
            SourceAndTarget(volume),
            content,
            inventory=path if last else None,
            has_history=path is not None,
            trusts_marks=is_held and last is not None and last.compared in (depth, "content"),
            keeps_marks=is_held,
        )
        if path and last and is_held:
            counted, listed = verdict.difference_count, len(verdict.differences)
            entries = None
            if is_read_only and inspection.trusts_marks and last.ended:
                with Inventory(path) as known:
                    inspection = replace(inspection, only=_with_parents(known.marked_folders()))
                    entries = verdict.entries + known.entry_count()
            with new_draft(path) as draft:
                _inspect(inspection, draft, verdict, meter, crew, stop, warn)
            verdict.entries = entries or verdict.entries
            # One fault is reason to doubt the rest, so everything is compared again next time.
            excused = sum(fault.path in accepted for fault in verdict.differences[listed:])
            is_sound = verdict.difference_count == counted + excused
            adopt_draft(path, last._replace(compared=depth if is_sound else None))
            draft_path(path).unlink()
        else:
            with contextlib.closing(connect(":memory:")) as scratch:
                _inspect(inspection, scratch, verdict, meter, crew, stop, warn)
    return verdict


def _with_parents(folders: Iterable[bytes]) -> set[bytes]:
    found = {b""}
    for folder in folders:
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder)
    return found


def _inspect(
    inspection: Inspection,
    notes: sqlite3.Connection,
    verdict: Verdict,
    meter: Meter,
    crew: Crew,
    stop: Stop,
    warn: Warn,
) -> None:
    @contextlib.contextmanager
    def inspector(number: int) -> Iterator[Turn[Folder, Observations]]:
        with Inventory(inspection.inventory) as known:
            yield Inspector(inspection, known, pulses[number]).turn

    links = Links(notes)
    left_behind: list[bytes] = []
    faults: dict[bytes, list[str]] = {}

    def add_fault(path: bytes, what: list[str]) -> None:
        verdict.difference_count += path not in faults
        if path in faults or len(verdict.differences) + len(faults) < MOST_LISTED:
            faults.setdefault(path, []).extend(what)

    with (
        watched(inspection.sides.volume, crew.most, stop, warn) as pulses,
        contextlib.closing(spread(inspector, [Folder(b"")], crew, stop)) as turns,
    ):
        for found in turns:
            verdict.entries += found.entries
            verdict.compared += found.compared
            verdict.left_behind_count += len(found.left_behind)
            left_behind += found.left_behind[: MOST_LISTED - len(left_behind)]
            for path, what in found.faults:
                add_fault(path, what)
            links.add(found.links)
            if found.records:
                add_records(notes, found.records)
            meter.update(meter.done + found.size, verdict.entries)
    for path in links.wrongly_separate():
        add_fault(path, ["a hard link in the source is a separate file in the target"])
    for path in links.wrongly_joined():
        add_fault(path, ["a separate file in the source is a hard link in the target"])
    shown = inspection.sides.volume.shown
    verdict.differences += [
        Difference(path=shown(os.fsdecode(path)), what="; ".join(faults[path]))
        for path in sorted(faults, key=lambda path: path.split(b"/"))
    ]
    verdict.left_behind += [shown(os.fsdecode(path)) for path in sorted(left_behind)]
    del verdict.left_behind[MOST_LISTED:]
