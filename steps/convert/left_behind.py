"""What the old system writes once it is copied, and so would be missing from the new one."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from zinstall.model.journal import Journal, Private
from zinstall.model.paths import enclosing
from zinstall.model.text import some_of
from zinstall.model.transfer import Volume
from zinstall.planner.source.routine_files import is_routine
from zinstall.system.host import Host
from zinstall.system.own_output import output_files
from zinstall.system.threads import Stop, in_thread
from zinstall.transfer.drift import written_since

MOST_PATHS = 2000


class LeftBehind(NamedTuple):
    paths: tuple[str, ...] = ()
    unlisted: int = 0

    @classmethod
    def of(cls, paths: Iterable[str]) -> "LeftBehind":
        listed: dict[str, None] = {}
        unlisted = 0
        for path in paths:
            if len(listed) < MOST_PATHS:
                listed[path] = None
            else:
                unlisted += path not in listed
        return cls(tuple(listed), unlisted)

    def text(self, most: int = 10) -> str:
        return some_of(self.paths, most, len(self.paths) + self.unlisted)


def with_left_behind(journal: Journal, more: LeftBehind) -> Journal:
    if (private := journal.private) is None:
        return journal
    whole = LeftBehind.of((*private.left_behind, *more.paths))
    unlisted = max(private.left_behind_unlisted, whole.unlisted + more.unlisted)
    return journal.but(private=private.but(left_behind=whole.paths, left_behind_unlisted=unlisted))


def with_own_output(host: Host, journal: Journal) -> Journal:
    """For a front end, whose output goes on growing after the final pass."""
    if (private := journal.private) is None or journal.workflow != "convert":
        return journal
    files = tuple(dict.fromkeys((*private.own_output, *output_files(host))))
    return journal.but(private=private.but(own_output=files))


def would_be_missed(journal: Journal) -> Callable[[str], bool]:
    private = journal.private or Private()
    own, not_copied = set(private.own_output), set(private.selection.left_out)
    return lambda path: not (is_routine(path) or path in own or enclosing(path, not_copied))


async def find_left_behind(
    journal: Journal, volumes: list[Volume], inventories: Path | None
) -> LeftBehind:
    began, matters = journal.final_pass_began or journal.started, would_be_missed(journal)
    accepted = set(journal.private.accepted if journal.private else ())

    def look(stop: Stop) -> LeftBehind:
        found = (written_since(each, inventories, began, matters, stop) for each in volumes)
        return LeftBehind.of(path for paths in found for path in paths if path not in accepted)

    return await in_thread(look)
