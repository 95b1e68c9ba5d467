"""Two folders that the user named, checked and made into a volume."""

import os

import click

from zinstall.model.errors import BadInput
from zinstall.model.paths import is_within_any, relative
from zinstall.model.transfer import WORKERS, Volume
from zinstall.system.confined import require_mount_ids
from zinstall.system.host import Host
from zinstall.system.mount_tree import MountTree, overlap

workers_option = click.option(
    "--workers",
    type=click.IntRange(WORKERS[0], WORKERS[-1]),
    metavar="N",
    help="How many work side by side. By default, as many as the cores and the disks can use.",
)


def folder_volume(source: str, target: str, target_must_exist: bool) -> Volume:
    for role, path in (("source", source), ("target", target)):
        if not path or (os.path.lexists(path) and not os.path.isdir(path)):
            raise BadInput(f"The {role} {path or '(an empty name)'} is not a folder.")
        if not os.path.exists(path) and (role == "source" or target_must_exist):
            raise BadInput(f"The {role} folder {path} does not exist.")
    real_source, real_target = os.path.realpath(source), os.path.realpath(target)
    require_mount_ids()
    tree = MountTree(Host())
    _refuse_nesting(tree, real_source, real_target, f"{source} and {target}")
    skipped = [relative(mount.target, real_source) for mount in tree.below(real_source)]
    written = []
    for mount in tree.below(real_target):
        path = relative(mount.target, real_target)
        counterpart = os.path.join(real_source, path)
        if is_within_any(path, skipped):
            continue
        if not _holds_anything(counterpart):
            skipped.append(path)
        elif _is_folder(counterpart) and not tree.shows_elsewhere(mount):
            written.append(path)
        # The copy reports any other as standing in its way.
    return Volume(
        name=".",
        source=real_source,
        target=real_target,
        untouched=tuple(skipped),
        target_mounts=tuple(written),
    )


def _refuse_nesting(tree: MountTree, source: str, target: str, both: str) -> None:
    origins = {folder: tree.origins(folder) for folder in (source, target)}
    if source == target or origins[source] == origins[target]:
        raise BadInput(f"{both} are the same folder.")
    if overlap({source}, {target}) or overlap(origins[source], origins[target]):
        raise BadInput(f"{both} are nested: one lies inside the other.")
    for folder, other in ((source, target), (target, source)):
        for mount in tree.below(folder):
            if overlap(tree.origins(mount.target, mount), origins[other]):
                raise BadInput(
                    f"{both} are nested: the mount at {mount.target} leads from one to the other."
                )


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path


def _holds_anything(path: str) -> bool:
    if not _is_folder(path):
        return os.path.lexists(path) and _is_folder(os.path.dirname(path))
    try:
        with os.scandir(path) as entries:
            return any(entries)
    except OSError:
        return True
