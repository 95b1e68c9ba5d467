"""Each line that a conversion changes in the copy's settings, from the edits themselves."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from zinstall.model.harmless import (
    harmless_array,
    harmless_mount,
    harmless_volume,
)
from zinstall.model.job import Job
from zinstall.model.machine import Machine
from zinstall.model.origin import Origin
from zinstall.model.plan import Change, Selection
from zinstall.model.tables import CrypttabEntry, FstabEntry
from zinstall.model.text import printable
from zinstall.planner.boot import bootfiles, tables
from zinstall.planner.boot.kernel_line import stale_arguments
from zinstall.planner.source.device_names import with_stable_names

KERNEL_LINE = "the kernel line"


def plan_changes(machine: Machine, job: Job, selection: Selection) -> tuple[Change, ...]:
    units = set(machine.units.values())
    # From a rescue shell, the units are listed with fstab too.
    entries = (entry for entry in machine.fstab if not (machine.rescue and entry in units))
    mounts = (_shown(entry, harmless_mount(entry)) for entry in entries)
    names = [volume.name for volume in machine.crypttab]
    volumes = (_shown(volume, harmless_volume(volume, names)) for volume in machine.crypttab)
    arrays = machine.arrays and tuple(map(harmless_array, machine.arrays))
    if arrays is None:
        arrays = tuple(
            f"ARRAY UUID={tables.mdadm_uuid(uuid)}" for uuid in job.origin.retired_arrays
        )
    return (
        *_edited("/etc/fstab", mounts, tables.fstab_editor(job.origin, selection)),
        *_added("/etc/fstab", tables.with_own_mounts("", job.layout)),
        *_edited("/etc/crypttab", volumes, tables.crypttab_editor(job.origin, selection)),
        *_added("/etc/crypttab", tables.with_own_volumes("", job.layout)),
        *_edited(
            tables.ARRAYS, arrays, partial(tables.edited_array, retired=job.origin.retired_arrays)
        ),
        *_added(tables.ARRAYS, tables.rewrite_arrays("", job.layout)),
        *_unit_changes(machine, job.origin, selection),
        *(
            Change(file=KERNEL_LINE, before=argument)
            for argument in stale_arguments(machine.kernel_arguments, job.origin)
        ),
        Change(file=KERNEL_LINE, after=bootfiles.root_argument(job.layout)),
    )


def _shown(entry: FstabEntry | CrypttabEntry, harmless: FstabEntry | CrypttabEntry) -> str:
    """Plans get pasted into bug reports."""
    return harmless.but(
        options=harmless.options + ("...",) * (harmless.options != entry.options)
    ).line


def _unit_changes(machine: Machine, origin: Origin, selection: Selection) -> Iterator[Change]:
    for path, entry in machine.units.items():
        line = _shown(entry, harmless_mount(entry))
        if tables.is_retired(entry, origin, selection):
            yield Change(file=path, before=line)
        elif (renamed := with_stable_names(line, selection.stable_names)) != line:
            yield Change(file=path, before=line, after=renamed)


def _edited(file: str, lines: Iterable[str], edit: Callable[[str], str]) -> Iterator[Change]:
    for line in lines:
        if (edited := edit(line)) != line:
            yield Change(file=file, before=line, after=edited.partition("\n")[2] or None)


def _added(file: str, text: str) -> Iterator[Change]:
    return (Change(file=file, after=line) for line in text.split("\n") if line)


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    file = None
    for change in changes:
        if change.file != file:
            yield printable(file := change.file)
        for sign, line in (("-", change.before), ("+", change.after)):
            if line:
                yield f"  {sign} {printable(line)}"
