"""Cuts the source into trees that each lie in one filesystem and go to one dataset."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from zinstall.model.paths import (
    SOURCE_VIEWS,
    STATE_FOLDER,
    TARGET_ROOT,
    is_within,
    is_within_any,
    nearest,
    relative,
    tidy,
)
from zinstall.model.plan import Layout, Selection
from zinstall.model.transfer import EVERYTHING, Volume


def source_views(layout: Layout) -> dict[str, str]:
    """Where each copied filesystem is bound, read-only and without the mounts on top of it."""
    return {mount: f"{SOURCE_VIEWS}/{number}" for number, mount in enumerate(layout.copied_mounts)}


def plan_volumes(
    layout: Layout, selection: Selection, accepted: tuple[str, ...] = ()
) -> list[Volume]:
    """Parents first."""
    views = source_views(layout)
    left_out = (*selection.exclude, *selection.swap_files, *selection.omitted)
    mounted = {*layout.mounted_datasets, *layout.copied_mounts}
    # A folder that is excluded mid-run cannot be removed if a dataset is mounted at or below it.
    leading_there = {str(above) for place in mounted for above in PurePosixPath(place).parents}
    emptied = {place for place in mounted | leading_there if is_within_any(place, left_out)}
    places = sorted(mounted | emptied)

    def owned_by(place: str, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(
            relative(path, place)
            for path in paths
            if path != place and nearest(path, (p for p in places if p != path)) == place
        )

    removed = [path for path in left_out if path not in emptied]
    volumes = []
    for place in places:
        holder = nearest(place, views)
        volumes.append(
            Volume(
                name=place,
                source=f"{views[holder]}/{relative(place, holder)}".rstrip("/"),
                target=(TARGET_ROOT + place).rstrip("/"),
                left_out=(EVERYTHING,) if place in emptied else owned_by(place, removed),
                untouched=owned_by(place, (*places, STATE_FOLDER, *accepted)),
            )
        )
    return volumes


def volumes_in_place(layout: Layout, selection: Selection, root: str = "") -> list[Volume]:
    """The same trees where they are under `root`, for a look that needs no mounts of its own."""
    mounts = [mount.target for mount in selection.mounts]
    return [
        volume.but(
            source=tidy(root + volume.name),
            untouched=(
                *volume.untouched,
                *(relative(m, volume.name) for m in mounts if is_within(m, volume.name)),
            ),
        )
        for volume in plan_volumes(layout, selection)
    ]
