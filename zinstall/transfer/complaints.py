"""What went wrong in sending, path by path, and how rsync says it."""

import errno
import os
import re
from dataclasses import dataclass, field

from zinstall.model.transfer import Volume

CHANGED = "it changed while it was copied"
NO_ROOM_FOR_ATTRIBUTES = "its attributes are too large for the target's filesystem"
_IN_THE_WAY = "a directory that is not empty is in the way"
_FULL = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))
_GONE = tuple(map(os.strerror, (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)))
_OTHER_KIND = (errno.EISDIR, errno.EINVAL, errno.ENXIO, errno.EEXIST, errno.ENOTEMPTY)
_OF_A_CHANGE = (*_GONE, *map(os.strerror, (errno.ENODATA, errno.ERANGE, *_OTHER_KIND)), _IN_THE_WAY)
_LEAST_ROOM = 128 * 1024

_WHO = r"(?:rsync: )?(?:\[\w+\] )?"
_CAUSE = r"(?:: (?P<cause>[^:\"]+?)(?: \(\d+\))?)?"
_COMPLAINTS = [
    re.compile(pattern)
    for pattern in (
        rf"{_WHO}(?P<action>\w+_acl): \w+\((?P<path>.*?)(?:, ACL_TYPE_\w+)?\){_CAUSE}",
        r"(?P<action>could not make way) for new [\w ]+: (?P<path>.*)",
        r"(?P<action>failed to re-read xattr) .+? for (?P<path>.*)",
        rf'{_WHO}(?P<action>link) "(?P<path>.*)" => .* failed{_CAUSE}',
        rf'{_WHO}(?P<action>[^"]*)"(?P<path>.*)"[^"]*?{_CAUSE}',
    )
]
# Each sums up other lines, or follows one.
_ECHO = re.compile(
    r"|rsync (error|warning): .*\(code 2[34]\).*"
    r"|(WARNING|ERROR): .* failed verification -- update discarded.*"
    r"|\*\*\* Skipping any contents from this failed directory \*\*\*"
)


@dataclass
class Outcome:
    problems: dict[bytes, str] = field(default_factory=dict)
    vanished: list[bytes] = field(default_factory=list)
    target_full: bool = False
    not_understood: list[str] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        self.problems |= other.problems
        self.vanished += other.vanished
        self.target_full |= other.target_full

    def fail(self, volume: Volume, path: bytes, cause: str, of_attributes: bool = False) -> None:
        # ext4 also says that it is full when one file's attributes exceed a block.
        if cause in _FULL and of_attributes and _has_room(volume):
            cause = NO_ROOM_FOR_ATTRIBUTES
        self.target_full |= cause in _FULL
        self.problems.setdefault(path, cause)


def may_come_of_a_change(cause: str) -> bool:
    """Whether this is what a file that is removed, cut short or replaced meanwhile gives."""
    return cause.endswith(_OF_A_CHANGE)


def _has_room(volume: Volume) -> bool:
    found = os.statvfs(volume.target)
    return found.f_bavail * found.f_frsize >= _LEAST_ROOM


def read_complaints(volume: Volume, stderr: str) -> Outcome:
    outcome = Outcome()
    for line in (line for line in stderr.split("\n") if not _ECHO.fullmatch(line)):
        if not (found := next(filter(None, (each.fullmatch(line) for each in _COMPLAINTS)), None)):
            outcome.not_understood.append(line)
            continue
        action, cause = found["action"], found.groupdict().get("cause")
        path = relative_path(volume, found["path"])
        if "vanished" in action or (action.startswith("link_stat") and cause in _GONE):
            outcome.vanished.append(path)
        elif action == "link" and cause in _GONE:  # the name that was to come first has vanished
            outcome.fail(volume, path, CHANGED)
        elif "xattr" in action and not cause:  # it is gone, or has another length than listed
            outcome.fail(volume, path, os.strerror(errno.ENODATA))
        elif action == "could not make way":
            outcome.fail(volume, path, _IN_THE_WAY)
        else:
            of_attributes = "xattr" in action or "_acl" in action or "_xal_" in action
            outcome.fail(volume, path, cause or action.strip(" :("), of_attributes)
    return outcome


def relative_path(volume: Volume, printed: str) -> bytes:
    # mknod, rename and setxattr name two things; the first is the one that matters.
    first = re.split(r'" (?:->|=>) "|",\s*"', printed)[0]
    raw = re.sub(
        rb"\\#([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), os.fsencode(first)
    )
    path, side = os.fsdecode(raw), volume.target
    for root in sorted((volume.source, volume.target), key=len, reverse=True):
        if (path + "/").startswith(root.rstrip("/") + "/"):
            path, side = path[len(root.rstrip("/")) + 1 :].removeprefix("./"), root
            break
    if side == volume.target:
        path = _without_temporary_name(volume, path)
    return os.fsencode("" if path == "." else path.removesuffix("/."))


def _without_temporary_name(volume: Volume, relative: str) -> str:
    """rsync writes `name` as `.name.XXXXXX` first."""
    match = re.fullmatch(r"(?s)(.*/)?\.([^/]+)\.\w{6}", relative)
    if match and not os.path.lexists(f"{volume.source}/{relative}"):
        for name in (match[2], f".{match[2]}"):
            if os.path.lexists(f"{volume.source}/{match[1] or ''}{name}"):
                return f"{match[1] or ''}{name}"
    return relative
