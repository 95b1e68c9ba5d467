"""Taking out of the target whatever would keep rsync from being exact."""

import contextlib
import os
from stat import S_IFDIR, S_IFREG, S_ISDIR, S_ISREG, S_IWUSR

from zinstall.system.confined import ITSELF, Root, by_descriptor
from zinstall.system.flags import put_flags
from zinstall.system.threads import Stop
from zinstall.transfer.compare import differences
from zinstall.transfer.content import holes_filled, same_content
from zinstall.transfer.entry import read_entry, read_flags
from zinstall.transfer.listing import VANISHED, SourceAndTarget
from zinstall.transfer.stalls import Pulse
from zinstall.transfer.walk import Pair, walk

_OWN_MOUNT_ONLY = "only in the target, and left there, since deleting never crosses a mount"
_READ = os.O_RDONLY | os.O_NONBLOCK


def set_flags_in(root: Root, relative: bytes, flags: int) -> None:
    with root.open(relative, _READ) as fd:
        put_flags(fd, flags)


def flags_of(root: Root, relative: bytes, found: os.stat_result) -> int:
    has_any = S_ISREG(found.st_mode) or S_ISDIR(found.st_mode)
    return read_flags(root.path + relative) if has_any else 0


def lift_flags(root: Root, relative: bytes, found: os.stat_result) -> None:
    if flags_of(root, relative, found):
        set_flags_in(root, relative, 0)


def remove(root: Root, relative: bytes) -> None:
    """One name, or one empty folder."""
    folder, name = os.path.split(relative)
    with contextlib.suppress(*VANISHED), contextlib.ExitStack() as stack:
        above = stack.enter_context(root.open(folder))
        found = root.stat(relative, ITSELF)
        if flags := flags_of(root, relative, found):
            fd = stack.enter_context(root.open(relative, _READ))
            put_flags(fd, 0)
            if S_ISREG(found.st_mode) and found.st_nlink > 1:
                stack.callback(put_flags, fd, flags)  # its other names may lie anywhere
        how = os.rmdir if S_ISDIR(found.st_mode) else os.unlink
        try:
            how(name, dir_fd=above)
        except PermissionError:
            # Without root, the copy of a read-only folder is read-only too. Its mode is put back.
            os.chmod(by_descriptor(above), os.fstat(above).st_mode | S_IWUSR)
            how(name, dir_fd=above)


def remove_surplus(sides: SourceAndTarget, relative: bytes, pulse: Pulse) -> dict[bytes, str]:
    """Returns what could not be removed. Not by rsync, which stops deleting after an I/O error."""
    root, folders, errors = sides.copy, [], {}
    for pair in walk(sides.volume, pulse, surplus=relative):
        if pair.error or not (target := pair.target):
            errors[pair.relative] = pair.error or ""
        elif target.mount != root.mount:
            return errors | {pair.relative: _OWN_MOUNT_ONLY}
        elif target.identity == sides.source_identity:
            return errors | {pair.relative: "in the target: the source has been moved there"}
        else:
            try:
                if target.kind != S_IFDIR:
                    remove(root, pair.relative)
                    continue
                folders.append(pair.relative)
                if target.flags:
                    set_flags_in(root, pair.relative, 0)
            except OSError as error:
                errors[pair.relative] = f"in the target: {error.strerror}"
    for folder in reversed(folders):
        try:
            remove(root, folder)
        except OSError as error:
            is_held = any(path.startswith(folder + b"/") for path in errors)
            if not is_held and folder not in sides.ruled:
                errors[folder] = f"in the target: {error.strerror}"
    return errors


def only_looks_current(source_path: bytes, target_path: bytes, stop: Stop) -> bool | None:
    """For two files of one size and mtime, which rsync would skip. None if one is unreadable."""
    try:
        source, target = read_entry(source_path), read_entry(target_path)
        if source.size != target.size or holes_filled(source_path, source, target):
            return True
        return not same_content(source_path, target_path, source.size, stop)
    except OSError:
        return None


def would_alter_other_names(
    sides: SourceAndTarget, relative: bytes, target: os.stat_result, stop: Stop
) -> bool:
    """rsync mends metadata in place, and the copy's other names may lie outside the target."""
    if target.st_nlink == 1:
        return False
    original, copy = sides.source + relative, sides.target + relative
    try:
        ours, theirs = read_entry(original), read_entry(copy)
    except OSError:
        return False
    is_rewritten = (ours.size, ours.mtime) != (theirs.size, theirs.mtime)
    if ours.kind == S_IFREG and is_rewritten and not theirs.flags:
        return False
    return bool(differences(Pair(relative, original, copy, ours, theirs), False, stop))
