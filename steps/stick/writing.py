"""Putting the finished image into a file, or onto a stick."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from steps.common.erase import erase
from steps.stick.medium import LABEL
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.progress import Progress, Report
from zinstall.model.sizes import MIB
from zinstall.model.text import size_text
from zinstall.planner.stick import SMALLEST_STICK
from zinstall.system import block
from zinstall.system.host import Host
from zinstall.system.threads import Stop, in_thread

_PIECE = 8 * MIB
_LABEL_AT, _LABEL_BYTES = 0x8028, 32


def require_place(path: Path) -> None:
    """An earlier image may be replaced, and nothing else."""
    if path.resolve().is_relative_to("/dev") and not path.resolve().is_relative_to("/dev/shm"):
        raise BadInput(f"{path} is not a disk. `zinstall disks` lists those that are there.")
    if not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}: there is no folder {path.parent}.")
    if os.path.lexists(path) and (path.is_symlink() or not _is_an_image(path)):
        raise BadInput(f"{path} exists already, and is not a rescue image. Choose another name.")
    if not os.access(path.parent, os.W_OK):
        raise BadInput(f"Cannot write {path}: its folder is read-only, or needs root.")
    if (free := shutil.disk_usage(path.parent).free) < SMALLEST_STICK:
        needed = size_text(SMALLEST_STICK)
        raise Refused(f"The image needs up to {needed}, and {path.parent} has {size_text(free)}.")


def _is_an_image(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return os.pread(file.fileno(), _LABEL_BYTES, _LABEL_AT).rstrip() == LABEL.encode()


async def save(image: Path, path: Path, report: Report) -> None:
    require_place(path)
    descriptor, draft = tempfile.mkstemp(prefix=".zinstall-", dir=path.parent)
    try:
        await _write_and_compare(image, descriptor, str(path), report)
        os.fchmod(descriptor, 0o644)
        os.replace(draft, path)
    finally:
        os.close(descriptor)
        Path(draft).unlink(missing_ok=True)


async def write_stick(host: Host, image: Path, disk: Disk, report: Report) -> None:
    if (size := image.stat().st_size) > disk.size:
        raise Refused(f"The image has {size_text(size)}, and {disk.path} {size_text(disk.size)}.")
    await erase(host, disk)
    await block.settle(host)
    # Exclusively, so that a desktop cannot mount it when it is half written.
    descriptor = os.open(host.path(disk.path), os.O_RDWR | os.O_EXCL)
    try:
        await _write_and_compare(image, descriptor, disk.path, report)
    finally:
        os.close(descriptor)
    await host.attempt("partx", "--update", disk.path)


async def _write_and_compare(image: Path, descriptor: int, name: str, report: Report) -> None:
    size = image.stat().st_size
    with image.open("rb") as source:
        for activity, work in (("Writing", _write), ("Reading it back", _compare)):
            for offset in range(0, size, _PIECE):
                report(Progress(activity=activity, done=offset, total=size))
                piece = os.pread(source.fileno(), _PIECE, offset)
                try:
                    is_sound = await in_thread(partial(work, descriptor, piece, offset))
                except OSError as error:
                    raise Failure(f"{name} could not be written: {error.strerror}.") from None
                if not is_sound:
                    raise Failure(f"{name} does not keep what is written to it. Use another.")


def _write(descriptor: int, piece: bytes, offset: int, _: Stop) -> bool:
    written = os.pwrite(descriptor, piece, offset)
    os.fdatasync(descriptor)
    return written == len(piece)


def _compare(descriptor: int, piece: bytes, offset: int, _: Stop) -> bool:
    os.posix_fadvise(descriptor, offset, _PIECE, os.POSIX_FADV_DONTNEED)
    return os.pread(descriptor, len(piece), offset) == piece
