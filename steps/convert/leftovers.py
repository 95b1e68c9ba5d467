"""Puts on record what stays behind, while the old system is still there to be looked at."""

import itertools
import os
from collections.abc import Iterator

from steps.convert.run import Conversion
from zinstall.model.paths import enclosing, relative
from zinstall.planner.leftovers import MOST_NAMES, grouped, source_stacks, uncopied_storage
from zinstall.planner.volumes import source_views
from zinstall.probe.filesystems import probe_subvolumes


async def record_leftovers(run: Conversion) -> None:
    if run.journal.private is None:
        return  # an erase then says that there is no record
    await run.volumes()  # binds the views
    machine = run.machine.but(subvolumes=await probe_subvolumes(run.source))
    stacks = source_stacks(machine, run.layout)
    found = [*uncopied_storage(machine, run.layout, run.private.selection)]
    for place in (place for place in run.layout.copied_mounts if place != "/"):
        holder = enclosing(os.path.dirname(place), stacks) or "/"
        files = itertools.islice(_hidden_files(run, place, holder), MOST_NAMES)
        found += grouped("hidden", files, {"/": stacks[holder]})
    renewed = {uuid for each in (*stacks.values(), *(x.uuids for x in found)) for uuid in each}
    others = (x for x in run.private.leftovers or () if renewed.isdisjoint(x.uuids))
    await run.update(private=run.private.but(leftovers=(*others, *found), sources=stacks))


def _hidden_files(run: Conversion, place: str, holder: str) -> Iterator[str]:
    """Those under a mount that is not copied arrive with the filesystem that they are in."""
    beneath = run.host.path(source_views(run.layout)[holder]) / relative(place, holder)
    for folder, _, files in os.walk(beneath):
        for name in sorted(files):
            yield os.path.join(place, os.path.relpath(os.path.join(folder, name), beneath))
