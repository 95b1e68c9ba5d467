"""Copying a file or folder out of a snapshot. Nothing is overwritten."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from zinstall.model.command import command
from zinstall.model.errors import Refused
from zinstall.system.confined import Root
from zinstall.system.host import Host
from zinstall.system.runner import CommandFailed


async def copy_out(host: Host, source: Path, target: Path) -> None:
    # It gets its name only once it is whole.
    async with _staging(host, target.parent) as (parent, staged):
        await host.runner.run(command("cp", "--archive", "-T", source, staged))
        moving = command("mv", "--no-clobber", "-T", staged, final := parent / target.name)
        result = await host.runner.run(moving, ok=None)
        if os.path.lexists(staged):
            raise (
                taken(f"/{target.relative_to(host.root)}")
                if os.path.lexists(final)
                else CommandFailed(moving, result)
            )


def taken(path: str) -> Refused:
    return Refused(f"{path} exists, and nothing is overwritten. Name a new path with --to.")


@contextlib.asynccontextmanager
async def _staging(host: Host, folder: Path) -> AsyncIterator[tuple[Path, Path]]:
    """The folder and a private path in it, by descriptors, since its owner can swap any name."""
    descriptors = Path(f"/proc/{os.getpid()}/fd")
    with Root(os.fsencode(folder)).open(b"") as parent:
        name = os.path.basename(tempfile.mkdtemp(".part", ".zinstall-", descriptors / str(parent)))
        own = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        staged = descriptors / str(own) / name
        try:
            if (made := os.fstat(own)).st_uid != os.geteuid() or made.st_mode & 0o077:
                raise Refused(f"{folder} cannot hold a private folder. Name another with --to.")
            yield descriptors / str(parent), staged
        finally:
            await host.runner.run(command("rm", "-rf", "--one-file-system", staged), ok=None)
            os.close(own)
            with contextlib.suppress(OSError):
                os.rmdir(name, dir_fd=parent)
