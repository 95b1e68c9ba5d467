"""The snapshots of an opened system, and what going back to one would cost."""

import re

from steps.recover.opened import Opened
from zinstall.model.command import command
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.paths import is_within
from zinstall.model.recovery import Losses, RecoveryJournal, SystemSnapshot
from zinstall.system import zfs

_DIFF_SECONDS = 60
_SHOWN_CHANGES = 12
_VERBS = {"+": "added", "-": "removed", "M": "changed", "R": "renamed"}


def essential_datasets(journal: RecoveryJournal) -> list[str]:
    """The kernels in /boot and their modules in the root belong together."""
    holders = (journal.holder_of(place) for place in ("/", "/boot"))
    return [holder.source for holder in holders if holder and holder.filesystem == "zfs"]


async def list_snapshots(opened: Opened, journal: RecoveryJournal) -> list[SystemSnapshot]:
    """Oldest first."""
    in_use, essential = {found.source for found in journal.mounted}, essential_datasets(journal)
    holders: dict[str, dict[str, int]] = {}
    for full_name, created in await opened.listing("snapshot", "name,creation"):
        dataset, _, name = full_name.partition("@")
        if dataset in in_use:
            holders.setdefault(name, {})[dataset] = int(created)
    snapshots = (
        SystemSnapshot(
            name=name,
            created=min(times.values()),
            datasets=tuple(sorted(times)),
            can_roll_back=bool(essential) and times.keys() >= set(essential),
        )
        for name, times in holders.items()
    )
    return sorted(snapshots, key=lambda snapshot: snapshot.created)


async def find_snapshot(opened: Opened, journal: RecoveryJournal, name: str) -> SystemSnapshot:
    name = name.rpartition("@")[2]
    if found := [s for s in await list_snapshots(opened, journal) if s.name == name]:
        return found[0]
    raise BadInput(f"There is no snapshot {name}. `zinstall recover snapshots` lists them.")


async def losses(opened: Opened, journal: RecoveryJournal, name: str) -> Losses:
    snapshot, essential = await find_snapshot(opened, journal, name), essential_datasets(journal)
    if not snapshot.can_roll_back:
        lacking = " and ".join(d for d in essential if d not in snapshot.datasets)
        raise Refused(
            f"The root and /boot go back together, and {lacking or 'this pool'} has no such "
            f"system snapshot. `zinstall recover browse {snapshot.name}` can fetch files from it."
        )
    going = [d for d in snapshot.datasets if d in essential or is_within(d, essential[0])]
    everything = [row[0] for row in await opened.listing("snapshot", "name")]
    written, later = {}, []
    for dataset in going:
        here = opened.opening.here(dataset)
        written[dataset] = int(
            await zfs.dataset_property(opened.host, here, f"written@{snapshot.name}")
        )
        own = [full for full in everything if full.startswith(f"{dataset}@")]
        later += own[own.index(f"{dataset}@{snapshot.name}") + 1 :]
    changes = await _changes(opened, [f"{dataset}@{snapshot.name}" for dataset in going])
    return Losses(
        snapshot=snapshot,
        written=written,
        later_snapshots=tuple(later),
        changes=tuple((changes or ())[:_SHOWN_CHANGES]),
        change_count=None if changes is None else len(changes),
        untouched=tuple(
            found.source
            for found in journal.mounted
            if found.filesystem == "zfs" and found.source not in going
        ),
    )


async def _changes(opened: Opened, snapshots: list[str]) -> list[str] | None:
    changes = []
    for snapshot in map(opened.opening.here, snapshots):
        try:
            diff = command("zfs", "diff", "-HF", snapshot)
            result = await opened.host.runner.run(diff, timeout=_DIFF_SECONDS, routine=True)
        except Failure:
            return None
        for verb, kind, path, *_ in (line.split("\t") for line in result.out.splitlines()):
            if (verb, kind) != ("M", "/"):
                plain = _unescaped(path).removeprefix(opened.opening.at)
                changes.append(f"{_VERBS.get(verb, verb)} {plain}")
    return changes


def _unescaped(path: str) -> str:
    raw = re.sub(rb"\\0([0-3][0-7]{2})", lambda code: bytes([int(code[1], 8)]), path.encode())
    return raw.decode(errors="surrogateescape")
