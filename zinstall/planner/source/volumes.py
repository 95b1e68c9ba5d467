"""Cuts the source into trees that each lie in one filesystem and go to one dataset."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from zinstall.model.job import Job
from zinstall.model.origin import Origin
from zinstall.model.paths import (
    ONLY_IN_OLD_SYSTEM,
    SOURCE_VIEWS,
    STATE_FOLDER,
    TARGET_ROOT,
    enclosing,
    lineage,
    relative,
    tidy,
)
from zinstall.model.plan import Selection
from zinstall.model.transfer import EVERYTHING, Volume


def source_views(origin: Origin) -> dict[str, str]:
    """Where each copied filesystem is bound, read-only and without the mounts on top of it."""
    return {mount: f"{SOURCE_VIEWS}/{number}" for number, mount in enumerate(origin.copied_mounts)}


def plan_volumes(job: Job, selection: Selection, spared: Iterable[str] = ()) -> list[Volume]:
    """Parents first. What is `spared` is neither read nor changed."""
    views = source_views(job.origin)
    own = ONLY_IN_OLD_SYSTEM if job.origin.hands_over else ()
    left_out = dict.fromkeys((*selection.left_out, *own))
    mounted = {*job.layout.copied_places, *job.origin.copied_mounts}
    # A folder that is excluded mid-run cannot be removed if a dataset is mounted at or below it.
    leading_there = {above for place in mounted for above in lineage(place)}
    emptied = {place for place in leading_there if enclosing(place, left_out)}
    places = mounted | emptied

    def owner(path: str) -> list[str]:
        return [above for above in lineage(path) if above in places and above != path][:1]

    removed = _shared_out((path for path in left_out if path not in emptied), owner)
    untouched = _shared_out((*sorted(places), STATE_FOLDER, *spared), owner)
    volumes = []
    for place in sorted(places):
        holder = enclosing(place, views) or "/"
        volumes.append(
            Volume(
                name=place,
                source=f"{views[holder]}/{relative(place, holder)}".rstrip("/"),
                target=(TARGET_ROOT + place).rstrip("/"),
                left_out=(EVERYTHING,) if place in emptied else tuple(removed[place]),
                untouched=tuple(untouched[place]),
            )
        )
    return volumes


def _shared_out(
    paths: Iterable[str], owners: Callable[[str], Iterable[str]]
) -> defaultdict[str, list[str]]:
    """For each folder, the paths that it owns, relative to it."""
    shares = defaultdict(list)
    for path in paths:
        for folder in owners(path):
            shares[folder].append(relative(path, folder))
    return shares


def volumes_in_place(job: Job, selection: Selection, root: str = "") -> list[Volume]:
    """The same trees where they are under `root`, for a look that needs no mounts of its own."""
    mounts = _shared_out((mount.target for mount in selection.mounts), lineage)
    return [
        volume.but(
            source=tidy(root + volume.name), untouched=(*volume.untouched, *mounts[volume.name])
        )
        for volume in plan_volumes(job, selection)
    ]
