"""Read-only datasets and quotas: lifted while the copy is written to, and set once it is whole."""

import os
from functools import partial

from steps.boot.pool_files import write_mount_cache
from steps.convert.run import Conversion
from zinstall.planner.source import mount_options
from zinstall.system.quotas import project_of, set_project
from zinstall.system.threads import Stop, in_thread


async def lift_restrictions(run: Conversion) -> None:
    if run.journal.node("boot").attempts:
        await run.execute(*mount_options.restrictions(run.job, run.private.selection, True))


async def restrict(run: Conversion) -> None:
    selection = run.private.selection
    # The owner may have changed the limits since the plan. A run that planned none sets none.
    quotas = selection.quotas | mount_options.carried_quotas(run.machine, selection.quotas)
    if quotas != selection.quotas:
        selection = selection.but(quotas=quotas)
        await run.update(private=run.private.but(selection=selection))
    limited = mount_options.limited_places(run.job, selection)
    in_projects = {
        place for place, (_, limits) in limited.items() if any(x.kind == "project" for x in limits)
    }
    for volume in await run.volumes() if in_projects else ():
        if volume.name in in_projects:
            await in_thread(partial(copy_projects, volume.source, volume.target))
    if settings := list(mount_options.restrictions(run.job, selection)):
        await run.execute(*settings)
        for pool in run.layout.pools:
            await write_mount_cache(run.new_system, pool.name, pool.name)


def copy_projects(source: str, target: str, stop: Stop) -> None:
    """rsync carries no project numbers. The copy is what is walked, since it stands still."""
    for folder, subfolders, files in os.walk(target):
        subfolders[:] = [name for name in subfolders if not os.path.ismount(f"{folder}/{name}")]
        for path in (folder, *(f"{folder}/{name}" for name in files)):
            stop.check()
            wanted = project_of(source + path.removeprefix(target))
            if wanted and project_of(path) not in (wanted, None):
                set_project(path, *wanted)
