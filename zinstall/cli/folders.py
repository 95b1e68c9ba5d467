"""Two folders that the user named, checked and made into a volume."""

import os
from pathlib import Path

import click

from zinstall.model.errors import BadInput
from zinstall.model.paths import is_within, nearest, relative
from zinstall.model.transfer import WORKERS, Volume
from zinstall.system.host import Host
from zinstall.system.mounts import list_mounts

workers_option = click.option(
    "--workers",
    type=click.IntRange(WORKERS[0], WORKERS[-1]),
    metavar="N",
    help="How many work side by side. By default one per core, or one for a spinning source.",
)


def folder_volume(source: str, target: str, target_must_exist: bool) -> Volume:
    for role, path in (("source", source), ("target", target)):
        if not path or (os.path.lexists(path) and not os.path.isdir(path)):
            raise BadInput(f"The {role} {path or '(an empty name)'} is not a folder.")
        if not os.path.exists(path) and (role == "source" or target_must_exist):
            raise BadInput(f"The {role} folder {path} does not exist.")
    real_source, real_target = os.path.realpath(source), os.path.realpath(target)
    mounts = {mount.target: mount for mount in list_mounts(Host())}

    def origin(path: str) -> str:
        """A name that is the same through every bind mount."""
        mount = mounts.get(nearest(path, mounts))
        return (
            str(Path(f"/{mount.number}{mount.subtree}", relative(path, mount.target)))
            if mount
            else path
        )

    for first, second in ((real_source, real_target), (origin(real_source), origin(real_target))):
        if first == second:
            raise BadInput(f"{source} and {target} are the same folder.")
        if is_within(first, second) or is_within(second, first):
            raise BadInput(f"{source} and {target} are nested: one lies inside the other.")

    def mounted_below(folder: str) -> list[str]:
        return [
            relative(place, folder)
            for place in mounts
            if place != folder and is_within(place, folder)
        ]

    # A filesystem mounted in the target is written to only where the source has a folder for it.
    unmatched = [
        path for path in mounted_below(real_target) if not os.path.isdir(f"{real_source}/{path}")
    ]
    return Volume(
        name=".",
        source=real_source,
        target=real_target,
        untouched=(*mounted_below(real_source), *unmatched),
    )
