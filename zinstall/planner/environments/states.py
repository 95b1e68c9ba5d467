"""Pairs the datasets and snapshots of the two pools into saved states, and names them."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from zinstall.model.environments import SavedState, Start
from zinstall.model.errors import BadInput
from zinstall.model.text import shortened, some_of

WHY, PACKAGES, KERNEL = (f"org.zinstall:{name}" for name in ("why", "packages", "kernel"))
KEPT_FOR_GOOD = "org.zinstall:kept-for-good"
HOLD = "zinstall-keep"
COLUMNS = f"name,creation,used,userrefs,origin,{WHY},{PACKAGES},{KERNEL},{KEPT_FOR_GOOD}"
LONGEST_NAME = 60
NO_KERNEL = "It has no kernel."
BY_HAND = "by hand"
_BEFORE_APT = re.compile(r"apt-\d+-[\d-]+")
# The plain copy does not boot, and a backup removes its own.
_NOT_STATES = re.compile(r"copied(-\d{8}-\d{6})?|backup-[0-9a-f]{8}-.*")
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]*")
_RESERVED = ("apt-", "backup-", "autosnap_", "before-", "fallback-", "copied")


class Half(NamedTuple):
    """A dataset or snapshot in one of the two pools."""

    created: int
    used: int
    is_held: bool
    origin: str
    why: str
    packages: str
    kernel: str
    is_kept: bool


def halves(parent: str, rows: Iterable[Sequence[str]]) -> dict[str, Half]:
    """By their paths below `parent`. `rows` have the `COLUMNS`."""
    found = {}
    for full, created, used, *rest in (row for row in rows if len(row) == COLUMNS.count(",") + 1):
        holds, origin, why, packages, kernel, kept = ("" if v == "-" else v for v in rest)
        path, origin = full.removeprefix(f"{parent}/"), origin.removeprefix(f"{parent}/")
        if all(map(_PLAIN.fullmatch, path.split("@"))) and path != full:
            is_held = holds not in ("", "0")
            found[path] = Half(
                int(created), int(used), is_held, origin, why, packages, kernel, kept == "yes"
            )
    return found


def is_before_apt(snapshot: str) -> bool:
    return bool(_BEFORE_APT.fullmatch(snapshot))


def saved_states(
    roots: Mapping[str, Half],
    boots: Mapping[str, Half],
    running: str,
    start: Start,
    outgrown: Mapping[str, str],
) -> list[SavedState]:
    paths = [
        path
        for path in roots
        if "@" not in path or (path in boots and not _NOT_STATES.fullmatch(path.partition("@")[2]))
    ]
    uses = Counter(path.rpartition("@")[2] for path in paths)
    states = []
    for path in paths:
        (environment, _, snapshot), root, boot = path.partition("@"), roots[path], boots.get(path)
        lacking = NO_KERNEL if boot is None else ""
        states.append(
            SavedState(
                name=snapshot if snapshot and uses[snapshot] == 1 else path,
                kind="snapshot" if snapshot else "environment",
                environment=environment,
                snapshot=snapshot,
                created=root.created,
                why=_why(snapshot, root),
                packages=tuple(dict.fromkeys(root.packages.split())),
                # A snapshot inherits the labels of its dataset, which go on changing.
                kernel=root.kernel if root.why or not snapshot else "",
                size=root.used + (boot.used if boot else 0),
                running=path == running,
                default=path == start.start,
                once=path == start.once,
                fallback=path == start.fallback,
                kept=root.is_held if snapshot else root.is_kept,
                why_not=outgrown_text(outgrown[path]) if path in outgrown else lacking,
            )
        )
    return states


def _why(snapshot: str, root: Half) -> str:
    if not snapshot:
        return f"made from {root.origin.partition('@')[2]}" if root.origin else ""
    if snapshot == "install":
        return "conversion"
    return root.why or "apt" * is_before_apt(snapshot)


def outgrown_text(cause: str) -> str:
    if cause == "luks":
        return "It is from before the pool's LUKS volumes changed, and could not unlock them."
    return f"Its ZFS lacks the feature {cause}, which the root pool has been given since."


def find_state(states: Sequence[SavedState], name: str) -> SavedState:
    if found := [state for state in states if name in (state.name, state.path)]:
        return found[0]
    if several := [state.name for state in states if state.snapshot == name]:
        raise BadInput(f"Several snapshots are called {name}. Name one: {some_of(several)}.")
    raise BadInput(f"There is no saved state {shortened(name)}. `zinstall snapshots` lists them.")


def check_new_name(name: str, paths: Iterable[str]) -> None:
    if not _PLAIN.fullmatch(name) or len(name) > LONGEST_NAME:
        raise BadInput(
            f"A snapshot's name has up to {LONGEST_NAME} letters, digits and the marks _ . : and "
            "-, and begins with a letter or a digit."
        )
    if reserved := [start for start in _RESERVED if name.startswith(start)]:
        raise BadInput(f'Names that begin with "{reserved[0]}" are for automatic snapshots.')
    if name in (path.rpartition("@")[2] for path in paths):
        raise BadInput(f"There is a saved state called {name} already. Choose another name.")


def free_name(wanted: str, taken: Container[str]) -> str:
    """As GRUB's menu numbers them."""
    names = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    return next(name for name in names if name not in taken)
