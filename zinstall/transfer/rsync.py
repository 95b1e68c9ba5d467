"""One run of rsync: its filter rules, its progress, and what is done when it stands still."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from stat import S_ISFIFO

from zinstall.model.command import Command
from zinstall.model.transfer import EVERYTHING, Volume, rsync_command
from zinstall.system.host import Host
from zinstall.system.runner import CommandFailed, Result
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer import stalls
from zinstall.transfer.complaints import Outcome, read_complaints, relative_path
from zinstall.transfer.entry import NAMESPACES
from zinstall.transfer.inventory import file_time
from zinstall.transfer.stalls import Warn, stall_text, standstill

PARTIAL, VANISHED = 23, 24
_LOOK_SECONDS = 0.5
_PROGRESS = re.compile(rb"\r\s*([\d,.]+)\s+\d+%[^\r(\n]*(?:\(xfr#(\d+))?")
_OPENING = re.compile(rb"send_files\(\d+, (.*)\)\n")
_PROGRESS_BYTES = 1024
_TAIL_BYTES = 32 * 1024


def filter_rules(volume: Volume) -> bytes:
    # Naming any attribute replaces rsync's default of skipping those it may not set. Their names
    # are matched as paths are, so only the slash and the two stars make a pattern a prefix.
    kept = [f"+x /{namespace}**".encode() for namespace in NAMESPACES]
    rules = [*kept, b"-x *"] if os.geteuid() == 0 else []
    rules += [b"- " + _pattern(path) for path in volume.untouched]
    rules += [b"H " + _pattern(path) for path in volume.left_out]
    return b"".join(rule + b"\0" for rule in rules)


def _pattern(relative: str) -> bytes:
    if relative == EVERYTHING:
        return b"/*"
    name = os.fsencode(relative)
    # rsync reads a backslash as an escape only in patterns that hold a wildcard.
    return b"/" + (re.sub(rb"[*?\[\\]", rb"\\\g<0>", name) if re.search(rb"[*?\[]", name) else name)


class _Follower:
    """Reads what rsync prints: how far it is, and each file's name before it opens that file."""

    def __init__(self, volume: Volume, report: Callable[[int, int], None]) -> None:
        self._volume, self._report = volume, report
        self._tail, self._named, self._files = b"", b"", 0
        self.heard, self.began = time.monotonic(), file_time()

    def __call__(self, chunk: bytes) -> None:
        self.heard, self._tail = time.monotonic(), (self._tail + chunk)[-_TAIL_BYTES:]
        if (start := self._tail.rfind(b"send_files(")) >= 0:
            self._named = self._tail[start:]
        if found := _PROGRESS.findall(chunk[-_PROGRESS_BYTES:]):
            self._files = max(self._files, *(int(count or 0) for _, count in found))
            self._report(int(re.sub(rb"\D", b"", found[-1][0]) or 0), self._files)

    @property
    def is_opening(self) -> bool:
        return bool(_OPENING.fullmatch(self._named))

    def path(self) -> str:
        found = _OPENING.match(self._named)
        return os.fsdecode(relative_path(self._volume, os.fsdecode(found[1]))) if found else ""


async def run_rsync(
    host: Host,
    volume: Volume,
    rules_file: str,
    report: Callable[[int, int], None],
    warn: Warn,
    options: Sequence[str],
) -> Outcome:
    """`report` gets the bytes and files sent so far."""
    Path(rules_file).touch(0o600)
    Path(rules_file).write_bytes(filter_rules(volume))
    rsync = rsync_command(volume, rules_file, options)
    stalled, suspected = 0, set[str]()
    while True:
        follower = _Follower(volume, report)
        run = host.runner.run(rsync, ok=None, on_output=follower)
        running = asyncio.create_task(run)
        try:
            stalled += await _until_it_ends_or_hangs(running, follower, volume, warn, suspected)
            if running.done():
                return _outcome(volume, rsync, running.result())
        finally:
            running.cancel()
            await asyncio.wait([running])
        if stalled == stalls.MOST_STALLS:
            raise standstill(volume.shown(follower.path()))


async def _until_it_ends_or_hangs(
    running: "asyncio.Task[Result]",
    follower: _Follower,
    volume: Volume,
    warn: Warn,
    suspected: set[str],
) -> bool:
    """Whether it hangs for a cause that is not known."""
    told, looking = 0.0, None
    while not (await asyncio.wait([running], timeout=_LOOK_SECONDS))[0]:
        if (silence := time.monotonic() - follower.heard) > stalls.RESTART_SECONDS:
            return True
        if silence > stalls.NOTICE_SECONDS and told != follower.heard:
            told = follower.heard
            warn(stall_text(volume.shown(follower.path()), silence))
        # A file that has become a pipe since rsync listed it never opens. A new rsync knows better.
        if looking and looking.done():
            if looking.result() and follower.is_opening and silence > 2 * _LOOK_SECONDS:
                suspected.add(follower.path())
                return False
            looking = None
        if not looking and follower.is_opening and silence > _LOOK_SECONDS:
            path = follower.path()
            look = partial(_may_be_pipe, volume, path, follower.began, path not in suspected)
            looking = asyncio.create_task(in_thread(look))
    return False


def _may_be_pipe(volume: Volume, relative: str, since: int, is_first: bool, _: Stop) -> bool:
    """The pipe may be gone again, so any change counts. But only once, as it may be a slow disk."""
    try:
        found = os.lstat(os.path.join(volume.source, relative))
    except OSError:
        return is_first
    return found.st_ctime_ns >= since and (is_first or S_ISFIFO(found.st_mode))


def _outcome(volume: Volume, rsync: Command, result: Result) -> Outcome:
    outcome = read_complaints(volume, result.err)
    if outcome.target_full:
        return outcome
    if result.status not in (0, PARTIAL, VANISHED):
        raise CommandFailed(rsync, result)
    if outcome.not_understood or (result.status and not (outcome.problems or outcome.vanished)):
        cause = "\n".join(outcome.not_understood) or result.err
        raise CommandFailed(rsync, Result(result.status, err=cause))
    return outcome
