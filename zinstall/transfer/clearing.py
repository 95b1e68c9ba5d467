"""Taking out of the target whatever would keep rsync from being exact."""

import contextlib
import os
from collections.abc import Callable
from stat import S_IFDIR, S_IWUSR

from zinstall.model.transfer import Volume
from zinstall.system.flags import set_flags
from zinstall.system.threads import Stop
from zinstall.transfer.content import holes_filled, same_content
from zinstall.transfer.entry import read_entry
from zinstall.transfer.walk import walk


def remove(path: bytes, how: Callable[[bytes], None] = os.unlink) -> None:
    try:
        how(path)
    except PermissionError:
        # Without root, the copy of a read-only folder is read-only too. Its mode is put back.
        folder = os.path.dirname(path)
        os.chmod(folder, os.stat(folder).st_mode | S_IWUSR)
        how(path)


def remove_surplus(volume: Volume, relative: bytes, stop: Stop) -> dict[bytes, str]:
    """Returns what could not be read. Not by rsync, which stops deleting after an I/O error."""
    folders, errors = [], {}
    for pair in walk(volume, stop, surplus=relative):
        if pair.error:
            errors[pair.relative] = pair.error
        elif pair.target:
            if pair.target.flags:
                set_flags(pair.target_path, 0)
            if pair.target.kind == S_IFDIR:
                folders.append(pair.target_path)
            else:
                remove(pair.target_path)
    for folder in reversed(folders):
        with contextlib.suppress(OSError):  # it holds something untouched
            remove(folder, os.rmdir)
    return errors


def only_looks_current(source_path: bytes, target_path: bytes, stop: Stop) -> bool | None:
    """For two files of one size and mtime, which rsync would skip. None if one is unreadable."""
    try:
        if holes_filled(source_path, read_entry(source_path), read_entry(target_path)):
            return True
        return not same_content(source_path, target_path, stop)
    except OSError:
        return None
