"""Puts on record what stays behind, while the old system is still there to be looked at."""

import itertools
import os
from collections.abc import AsyncIterator, Iterator

from steps.convert.run import Conversion
from zinstall.model.leftovers import Leftover
from zinstall.model.paths import enclosing, relative
from zinstall.planner.source.leftovers import (
    MOST_NAMES,
    grouped,
    source_stacks,
    uncopied_storage,
    uuids_under,
)
from zinstall.planner.source.volumes import source_views
from zinstall.planner.storage.disks import system_disks
from zinstall.probe.filesystems import probe_subvolumes
from zinstall.system import lvm


async def record_leftovers(run: Conversion) -> None:
    if run.journal.private is None:
        return  # an erase then says that there is no record
    await run.volumes()  # binds the views
    machine = run.machine.but(subvolumes=await probe_subvolumes(run.source))
    stacks = source_stacks(machine, run.origin)
    found = [*uncopied_storage(machine, run.origin, run.private.selection)]
    found += [leftover async for leftover in _inactive_volumes(run)]
    for place in (place for place in run.origin.copied_mounts if place != "/"):
        holder = enclosing(os.path.dirname(place), stacks) or "/"
        files = itertools.islice(_hidden_files(run, place, holder), MOST_NAMES)
        found += grouped("hidden", files, {"/": stacks[holder]})
    renewed = {uuid for each in (*stacks.values(), *(x.uuids for x in found)) for uuid in each}
    others = (x for x in run.private.leftovers or () if renewed.isdisjoint(x.uuids))
    await run.update(private=run.private.but(leftovers=(*others, *found), sources=stacks))


async def _inactive_volumes(run: Conversion) -> AsyncIterator[Leftover]:
    """No block device stands for these, so only LVM knows of them."""
    old_disks = system_disks(run.machine, run.origin.copied_mounts)
    members = {
        device.path: device
        for disk, device in run.machine.devices()
        if disk.path in old_disks and device.filesystem == "LVM2_member"
    }
    groups = await lvm.groups(run.host, ()) if members else []
    for member in members.values():
        own = [group for group in groups if any(map(member.answers_to, group.devices))]
        names = [f"{g.name}/{v.name}" for g in own for v in g.volumes if v.is_dormant]
        if not own and not member.children:
            names = [member.path]
        for leftover in grouped("volume", names, {"/": uuids_under(run.machine, member)}):
            yield leftover


def _hidden_files(run: Conversion, place: str, holder: str) -> Iterator[str]:
    """Those under a mount that is not copied arrive with the filesystem that they are in."""
    beneath = run.host.path(source_views(run.origin)[holder]) / relative(place, holder)
    for folder, _, files in os.walk(beneath):
        for name in sorted(files):
            yield os.path.join(place, os.path.relpath(os.path.join(folder, name), beneath))
