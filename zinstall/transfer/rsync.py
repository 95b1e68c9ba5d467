"""One run of rsync: its filter rules, its progress, and what its complaints mean."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zinstall.model.transfer import EVERYTHING, Difference, Volume, rsync_command
from zinstall.system.host import Host
from zinstall.system.runner import CommandFailed

PARTIAL, VANISHED = 23, 24
_PROGRESS = re.compile(rb"\r\s*([\d,.]+)\s+\d+%[^\r(]*(?:\(xfr#(\d+))?")
_PROGRESS_BYTES = 1024
_COMPLAINT = re.compile(
    r'(?m)^(?:rsync: )?(?:\[\w+\] )?([^"\n]*)"(.*)"[^"\n]*?(?:: ([^:"\n]+?)(?: \(\d+\))?)?$'
)
_FULL = re.compile(r"No space left on device|Disk quota exceeded")
_GONE = ("No such file or directory", "Not a directory")


@dataclass(frozen=True)
class Outcome:
    problems: tuple[Difference, ...] = ()
    vanished: tuple[str, ...] = ()
    target_full: bool = False


def filter_rules(volume: Volume) -> bytes:
    # Naming any attribute replaces rsync's default of skipping those it may not set.
    rules = [b"-x system.*", b"-x btrfs.*"] if os.geteuid() == 0 else []
    rules += [b"- " + _pattern(path) for path in volume.untouched]
    rules += [b"H " + _pattern(path) for path in volume.left_out]
    return b"".join(rule + b"\0" for rule in rules)


def _pattern(relative: str) -> bytes:
    if relative == EVERYTHING:
        return b"/*"
    name = os.fsencode(relative)
    # rsync reads a backslash as an escape only in patterns that hold a wildcard.
    return b"/" + (re.sub(rb"[*?\[\\]", rb"\\\g<0>", name) if re.search(rb"[*?\[]", name) else name)


async def run_rsync(
    host: Host,
    volume: Volume,
    rules_file: str,
    delete: bool,
    report: Callable[[int, int], None],
    options: Sequence[str] = (),
    paths: Sequence[str] = (),
) -> Outcome:
    """`report` gets the bytes and files sent so far."""
    with open(rules_file, "wb") as file:
        file.write(filter_rules(volume))
    files = 0

    def follow(chunk: bytes) -> None:
        nonlocal files
        if found := _PROGRESS.findall(chunk[-_PROGRESS_BYTES:]):
            files = max(files, *(int(count or 0) for _, count in found))
            report(int(re.sub(rb"\D", b"", found[-1][0]) or 0), files)

    in_brief = [f"{len(paths)}_PATHS"] if paths else []
    rsync, in_full = (
        rsync_command(volume, rules_file, delete, options, p) for p in (in_brief, paths)
    )
    result = await host.runner.run(rsync, ok=None, on_output=follow, in_full=in_full)
    if result.ok:
        return Outcome()
    outcome = read_complaints(volume, result.err)
    if (
        result.status == VANISHED
        or outcome.target_full
        or (result.status == PARTIAL and (outcome.problems or outcome.vanished))
    ):
        return outcome
    raise CommandFailed(rsync, result)


def read_complaints(volume: Volume, stderr: str) -> Outcome:
    problems: dict[str, str] = {}
    vanished = []
    for action, quoted, cause in _COMPLAINT.findall(stderr):
        path = _shown(volume, quoted)
        if "vanished" in action or ("link_stat" in action and cause in _GONE):
            vanished.append(path)
        else:
            problems.setdefault(path, cause or action.strip(" :("))
    for name in re.findall(r"(?m)^could not make way for new [\w ]+: (.*)", stderr):
        problems.setdefault(_shown(volume, name), "a directory that is not empty is in the way")
    return Outcome(
        problems=tuple(Difference(path=path, what=what) for path, what in problems.items()),
        vanished=tuple(vanished),
        target_full=_FULL.search(stderr) is not None,
    )


def _shown(volume: Volume, quoted: str) -> str:
    # mknod, rename and link name two things; the first is the one that matters.
    first = re.split(r'" (?:->|=>) "|",\s*"', quoted)[0]
    raw = re.sub(
        rb"\\#([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), os.fsencode(first)
    )
    path = os.fsdecode(raw)
    for root in sorted((volume.source, volume.target), key=len, reverse=True):
        if (path + "/").startswith(root.rstrip("/") + "/"):
            path = path[len(root.rstrip("/")) + 1 :].removeprefix("./")
            if root == volume.target:
                path = _without_temporary_name(volume, path)
            break
    return volume.shown("" if path == "." else path.removesuffix("/."))


def _without_temporary_name(volume: Volume, relative: str) -> str:
    """rsync writes `name` as `.name.XXXXXX` first."""
    match = re.fullmatch(r"(?s)(.*/)?\.([^/]+)\.\w{6}", relative)
    if match and not os.path.lexists(f"{volume.source}/{relative}"):
        for name in (match[2], f".{match[2]}"):
            if os.path.lexists(f"{volume.source}/{match[1] or ''}{name}"):
                return f"{match[1] or ''}{name}"
    return relative
