"""Filesystems that are not ZFS, copied file by file into datasets on the backup disk."""

import contextlib
import re
import shutil
from collections.abc import AsyncIterator, Iterator

from steps.backup.run import BackingUp
from zinstall.model import zfs_commands
from zinstall.model.backup import COPYING, Pair
from zinstall.model.command import Command
from zinstall.model.errors import Failure
from zinstall.model.job import BackupJob
from zinstall.model.paths import RUNTIME_FOLDER, SOURCE_VIEWS, is_within, relative
from zinstall.model.text import counted, printable, size_text, some_of
from zinstall.model.transfer import Volume, list_options, rsync_command
from zinstall.planner.backup.included import create_copy, files_holder
from zinstall.planner.commands import RULES_FILE
from zinstall.planner.source.subvolumes import sort_subvolumes
from zinstall.system.files import write_atomically
from zinstall.system.mounts import mounted
from zinstall.transfer.passes import Copier
from zinstall.transfer.rsync import filter_rules

_VIEW = f"{SOURCE_VIEWS}/included"
_COPY, _INVENTORIES = f"{RUNTIME_FOLDER}/included", f"{RUNTIME_FOLDER}/included-inventories"
_MOST_PASSES = 3


def most_to_copy(run: BackingUp, place: str) -> int:
    return shutil.disk_usage(run.host.path(place)).used


async def bytes_to_copy(run: BackingUp, pair: Pair, path: str) -> int:
    """Takes a look at every file, if there is an earlier copy."""
    if path not in pair.replica:
        return most_to_copy(run, pair.filesystems[path])
    async with _opened(run, pair, path, "ro") as volume:
        rules = run.host.path(RULES_FILE)
        write_atomically(rules, filter_rules(volume))
        options = ["--dry-run", "--debug=none", "--info=progress0", "--stats", "--no-h"]
        trial = await run.host.runner.run(rsync_command(volume, str(rules), options), ok=None)
    found = re.search(r"(?m)^Total transferred file size: (\d+)", trial.out)
    return int(found[1]) if found else most_to_copy(run, pair.filesystems[path])


async def copy_filesystem(run: BackingUp, pair: Pair, path: str) -> None:
    name, place = f"{pair.replica_pool}/{path}", pair.filesystems[path]
    if path not in pair.replica:
        await run.execute(create_copy(name, printable(place)))
    await run.execute(zfs_commands.set_properties(name, {COPYING: "yes"}))
    # The inventories name every file, so they stay on the disk, encrypted like the copy.
    holder = f"{pair.replica_pool}/{files_holder(run.job.tag)}"
    async with _dataset(run, holder, _INVENTORIES, "rw"), _opened(run, pair, path, "rw") as volume:
        inventories = run.host.path(_INVENTORIES) / path.rpartition("/")[2]
        inventories.mkdir(0o700, exist_ok=True)
        rules = str(run.host.path(RULES_FILE))
        await _copy(run, Copier(run.host, inventories, rules, run.report, run.warn), volume)
    await run.execute(
        zfs_commands.snapshot(f"{name}@{run.snapshot}"),
        zfs_commands.inherit(name, COPYING),
    )


async def _copy(run: BackingUp, copier: Copier, volume: Volume) -> None:
    activity = printable(f"Copying {volume.name}")
    for _ in range(_MOST_PASSES):
        result = await copier.copy([volume], activity)
        if result.target_full:
            raise Failure(f"The backup disk is full, at {volume.name}. Use a larger one.")
        run.note(f"{activity}: {counted(result.files, 'file')}, {size_text(result.size)}.")
        if not (result.changing or result.has_moved):
            break
    if problems := [str(problem) for problem in result.problems + result.changing]:
        raise Failure(f"The backup is not whole, since these were not copied: {some_of(problems)}")


@contextlib.asynccontextmanager
async def _opened(run: BackingUp, pair: Pair, path: str, access: str) -> AsyncIterator[Volume]:
    place, machine = pair.filesystems[path], run.machine
    swap_files = [swap.path for swap in machine.swaps if is_within(swap.path, place)]
    needless = [*swap_files, *sort_subvolumes(machine, (place,)).snapshots]
    async with (
        mounted(run.host, place, _VIEW, "--bind", "--make-private", "-o", "ro"),
        _dataset(run, f"{pair.replica_pool}/{path}", _COPY, access),
    ):
        yield Volume(
            name=place,
            source=str(run.host.path(_VIEW)),
            target=str(run.host.path(_COPY)),
            left_out=tuple(relative(each, place) for each in needless),
        )


def _dataset(
    run: BackingUp, name: str, place: str, access: str
) -> contextlib.AbstractAsyncContextManager[None]:
    return mounted(run.host, name, place, "-t", "zfs", "-o", f"zfsutil,nodev,nosuid,{access}")


def copying_commands(job: BackupJob) -> Iterator[Command]:
    """What `copy_filesystem` runs."""
    name = f"{job.layout.root_pool.name}/{files_holder(job.tag)}/COPY"
    for place in job.replica_of.filesystems:
        volume = Volume(name=place, source=_VIEW, target=_COPY)
        yield create_copy(name, printable(place))
        yield zfs_commands.set_properties(name, {COPYING: "yes"})
        yield rsync_command(volume, RULES_FILE, list_options("PATHS"))
        yield zfs_commands.snapshot(f"{name}@BACKUP")
        yield zfs_commands.inherit(name, COPYING)
