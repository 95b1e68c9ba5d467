import asyncio
import contextlib
import hashlib
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import click

from zinstall.cli.console.folder_arguments import folder_volume, workers_option
from zinstall.cli.console.output import ProgressLine, json_option, say, say_json
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.paths import is_within_any
from zinstall.model.progress import Progress
from zinstall.model.sizes import parse_size
from zinstall.model.text import counted, printable, size_text
from zinstall.model.transfer import Volume
from zinstall.system.confined import remove_tree
from zinstall.system.host import Host
from zinstall.system.load import low_io_priority
from zinstall.system.lock import try_lock
from zinstall.system.secrecy import is_more_open
from zinstall.transfer.passes import Copier, PassResult

MOST_PASSES = 3


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--delete", is_flag=True, help="Remove from TARGET whatever SOURCE does not have.")
@workers_option
@click.option("--bandwidth-limit", metavar="SIZE", help="Copy at most this much a second, as 20M.")
@click.option("--low-priority", is_flag=True, help="Let other programs use the disks first.")
@json_option
def copy(
    source: str,
    target: str,
    delete: bool,
    workers: int | None,
    bandwidth_limit: str | None,
    low_priority: bool,
    as_json: bool,
) -> None:
    """Make the contents of TARGET an exact copy of the folder SOURCE."""
    try:
        limit = None if bandwidth_limit is None else parse_size(bandwidth_limit)
    except ValueError:
        raise BadInput("--bandwidth-limit must be a size with its unit, such as 20M.") from None
    volume, host, line = (
        folder_volume(source, target, target_must_exist=False),
        Host(),
        ProgressLine(),
    )
    if not host.has_program("rsync"):
        raise Refused("rsync is not installed.")

    def report(progress: Progress) -> None:
        say_json(
            {"kind": "progress", "progress": asdict(progress)}, None
        ) if as_json else line.show(progress)

    priority = low_io_priority() if low_priority else contextlib.nullcontext()
    with _memory_of(host, volume) as memory, priority:
        copier = Copier(
            host, memory, str(memory / "rules"), report, line.warn, delete, workers, limit
        )
        try:
            result = asyncio.run(_copy(copier, volume))
        except (KeyboardInterrupt, asyncio.CancelledError):
            raise Failure("Stopped. The same command goes on from here.") from None
        finally:
            line.clear()
    if as_json:
        say_json(
            {
                "kind": "end",
                "outcome": "failed" if result.problems or result.target_full else "done",
                "files": result.files,
                "bytes": result.size,
                "target_full": result.target_full,
                "problems": [asdict(problem) for problem in result.problems],
                "vanished": result.vanished,
                "skipped_mounts": volume.untouched,
            },
            None,
        )
    else:
        _show(volume, result)
    sys.exit(1 if result.problems or result.target_full else 0)


async def _copy(copier: Copier, volume: Volume) -> PassResult:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    return await copy_until_settled(copier, volume)


async def copy_until_settled(copier: Copier, volume: Volume) -> PassResult:
    files = size = 0
    for _ in range(MOST_PASSES):
        result = await copier.copy([volume])
        files, size = files + result.files, size + result.size
        if result.target_full or not (result.changing or result.has_moved):
            break
    return replace(result, files=files, size=size, problems=result.problems + result.changing)


@contextlib.contextmanager
def _memory_of(host: Host, volume: Volume) -> Iterator[Path]:
    """Where the inventory lives between runs. Without it a repeat is as exact, only slower."""
    cache = os.path.realpath(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    key = hashlib.sha256(os.fsencode(f"{volume.source}\0{volume.target}")).hexdigest()[:16]
    folder, lock = Path(cache, "zinstall", key), None
    if asyncio.run(is_more_open(host, folder, [volume.source])):
        with contextlib.suppress(OSError):
            remove_tree(folder)
        folder = Path(os.environ.get("XDG_RUNTIME_DIR") or "/run", "zinstall-copies", key)
    if not is_within_any(str(folder), (volume.source, volume.target)):
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if (lock := try_lock(folder / "lock")) is None:
                raise Refused("Another zinstall is making this very copy.")
    if lock is None:
        import tempfile

        folder = Path(tempfile.mkdtemp(prefix="zinstall-", dir="/dev/shm"))
    try:
        yield folder
    finally:
        remove_tree(folder) if lock is None else os.close(lock)


def _show(volume: Volume, result: PassResult) -> None:
    for path in volume.untouched:
        say(printable(f"skipped {path}: another filesystem is mounted there"))
    for path in result.vanished:
        say(printable(f"skipped {path}: it vanished during the copy"))
    if result.target_full:
        say("The target is full. The largest files that have not arrived:")
    for problem in result.problems:
        say(printable(f"not copied: {problem}"))
    if not result.target_full:
        failed = f" {counted(len(result.problems), 'path')} failed." if result.problems else ""
        say(
            f"{'Tried' if failed else 'Copied'} {counted(result.files, 'new or changed file')}, "
            f"{size_text(result.size)}.{failed}"
        )
