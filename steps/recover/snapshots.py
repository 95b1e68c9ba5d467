"""The snapshots of an opened system, and what going back to one would cost."""

import re
from collections.abc import Container

from steps.recover.opened import Opened
from zinstall.model.command import command
from zinstall.model.errors import BadInput, Failure, Refused
from zinstall.model.paths import is_within
from zinstall.model.recovery import Losses, RecoveryJournal, SystemSnapshot
from zinstall.model.text import some_of
from zinstall.planner.sheet import KEPT_SHEET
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
    in_use = {found.source for found in journal.mounted}
    holders: dict[str, dict[str, int]] = {}
    for full_name, created in await opened.listing("snapshot", "name,creation"):
        dataset, _, name = full_name.partition("@")
        if dataset in in_use:
            holders.setdefault(name, {})[dataset] = int(created)
    obstacles = {name: _obstacle(opened, journal, name, times) for name, times in holders.items()}
    snapshots = (
        SystemSnapshot(
            name=name,
            created=min(times.values()),
            datasets=tuple(sorted(times)),
            can_roll_back=not obstacles[name],
            why_not=obstacles[name],
        )
        for name, times in holders.items()
    )
    return sorted(snapshots, key=lambda snapshot: snapshot.created)


def _obstacle(opened: Opened, journal: RecoveryJournal, name: str, holders: Container[str]) -> str:
    """Why the system would not boot after a rollback."""
    tree, essential = opened.system.tree, essential_datasets(journal)
    if not essential:
        return "This pool holds no system."
    if lacking := " and ".join(dataset for dataset in essential if dataset not in holders):
        return f"The root and /boot go back together, and {lacking} has no such snapshot."
    if name == "copied" and tree.exists(KEPT_SHEET):
        return "It is the plain copy, from before the system was made to boot from ZFS."
    has_boot = journal.holder_of("/boot") or any(
        n.startswith("vmlinu") for n in tree.names("/boot")
    )
    if not has_boot and tree.exists("/etc/default/grub"):
        return "The root and /boot go back together, and /boot is not mounted."
    return ""


async def find_snapshot(opened: Opened, journal: RecoveryJournal, name: str) -> SystemSnapshot:
    name = name.rpartition("@")[2]
    if found := [s for s in await list_snapshots(opened, journal) if s.name == name]:
        return found[0]
    raise BadInput(f"There is no snapshot {name}. `zinstall recover snapshots` lists them.")


async def losses(opened: Opened, journal: RecoveryJournal, name: str) -> Losses:
    snapshot, essential = await find_snapshot(opened, journal, name), essential_datasets(journal)
    if not snapshot.can_roll_back:
        advice = f"`zinstall recover browse {snapshot.name}` can fetch files from it."
        raise Refused(f"{snapshot.why_not} {advice}")
    going = [d for d in snapshot.datasets if d in essential or is_within(d, essential[0])]
    everything = {
        full: _keeper(opened, full, clones, holds)
        for full, clones, holds in await opened.listing("snapshot", "name,clones,userrefs")
    }
    written, later = {}, []
    for dataset in going:
        here = opened.opening.here(dataset)
        written[dataset] = int(
            await zfs.dataset_property(opened.host, here, f"written@{snapshot.name}")
        )
        own = [full for full in everything if full.startswith(f"{dataset}@")]
        later += own[own.index(f"{dataset}@{snapshot.name}") + 1 :]
    # Found half way, this would leave /boot rolled back and the root not.
    if kept := [f"{full} {everything[full]}" for full in later if everything[full]]:
        raise Refused(f"A rollback destroys all later snapshots, and {some_of(kept)}.")
    boot = journal.holder_of("/boot")
    changes = await _changes(opened, [f"{dataset}@{snapshot.name}" for dataset in going])
    return Losses(
        snapshot=snapshot,
        written=written,
        boot_stays=boot is not None and boot.filesystem != "zfs",
        later_snapshots=tuple(later),
        changes=tuple((changes or ())[:_SHOWN_CHANGES]),
        change_count=None if changes is None else len(changes),
        untouched=tuple(
            found.source
            for found in journal.mounted
            if found.filesystem == "zfs" and found.source not in going
        ),
    )


def _keeper(opened: Opened, snapshot: str, clones: str, holds: str) -> str:
    """What keeps a snapshot from being destroyed."""
    if clones not in ("", "-"):
        return f"has the clone {opened.opening.at_home(clones.partition(',')[0])}"
    if holds != "0":
        return "has a hold"
    views = (view for view in opened.opening.views if view.snapshot == snapshot.partition("@")[2])
    return next((f"is mounted at {view.at} until the release" for view in views), "")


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
