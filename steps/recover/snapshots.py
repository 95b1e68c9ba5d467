"""The snapshots of an opened system, and what going back to one would cost."""

from collections.abc import Container

from steps.environments.store import viewed
from steps.recover import environments
from steps.recover.opened import Opened
from zinstall.model.errors import BadInput, Refused
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.paths import is_within
from zinstall.model.recovery import Losses, RecoveryJournal, SystemSnapshot
from zinstall.model.tables import crypttab_entries
from zinstall.model.text import some_of
from zinstall.planner.environments.states import outgrown_text
from zinstall.planner.recovery.left_states import histories
from zinstall.planner.text.sheet import KEPT_SHEET
from zinstall.probe.layers import present_disks
from zinstall.probe.pools import members_of
from zinstall.system import zfs
from zinstall.system.tree import Tree
from zinstall.system.zfs_diff import changes_since

_SHOWN_CHANGES = 12


def essential_datasets(journal: RecoveryJournal) -> list[str]:
    """The kernels in /boot and their modules in the root belong together."""
    holders = (journal.holder_of(place) for place in ("/", "/boot"))
    return [holder.source for holder in holders if holder and holder.filesystem == "zfs"]


async def list_snapshots(opened: Opened, journal: RecoveryJournal) -> list[SystemSnapshot]:
    """Oldest first."""
    in_use = {found.source for found in journal.mounted}
    holders: dict[str, dict[str, int]] = {}
    created = {full: int(time) for full, time in await opened.listing("snapshot", "name,creation")}
    for dataset, history in histories(created).items():
        for name, full in history.items() if dataset in in_use else ():
            holders.setdefault(name, {})[dataset] = created[full]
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
    found = {snapshot.name: snapshot for snapshot in snapshots}
    if store := environments.store_of(opened, journal):
        unpaired = "It is not one of this system's saved states."
        found = {
            name: other.but(can_roll_back=False, why_not=other.why_not or unpaired)
            for name, other in found.items()
        }
        for state in await environments.saved_states(opened, store):
            others = found[state.name].datasets if state.name in found else ()
            found[state.name] = state.but(datasets=tuple(sorted({*state.datasets, *others})))
    return sorted(found.values(), key=lambda snapshot: snapshot.created)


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
    listed = {snapshot.name: snapshot for snapshot in await list_snapshots(opened, journal)}
    if found := listed.get(name.rpartition("/")[2]) or listed.get(name := name.rpartition("@")[2]):
        return found
    raise BadInput(f"There is no snapshot {name}. `zinstall recover snapshots` lists them.")


async def losses(opened: Opened, journal: RecoveryJournal, name: str, destroying: bool) -> Losses:
    snapshot, essential = await find_snapshot(opened, journal, name), essential_datasets(journal)
    advice = f"`zinstall recover browse {snapshot.name}` can fetch files from it."
    if not snapshot.can_roll_back:
        raise Refused(f"{snapshot.why_not} {advice}")
    if store := environments.store_of(opened, journal):
        return await environments.losses(opened, store, snapshot, destroying)
    going = [d for d in snapshot.datasets if d in essential or is_within(d, essential[0])]
    everything = {
        full: _keeper(opened, full, clones, holds)
        for full, clones, holds in await opened.listing("snapshot", "name,clones,userrefs")
    }
    known = histories(everything)
    targets = {dataset: known[dataset][snapshot.name] for dataset in going}
    if await _lacks_a_volume(opened, targets[essential[0]]):
        raise Refused(f"{snapshot.name} would not boot. {outgrown_text('luks')} {advice}")
    written, later = {}, list[str]()
    for dataset, target in targets.items():
        own = [full for full in everything if full.startswith(f"{dataset}@")]
        later += own[own.index(target) + 1 :] if target in own else ()
        size = f"written@{snapshot.name}" if target in own else "referenced"
        here = opened.opening.here(dataset)
        written[dataset] = int(await zfs.dataset_property(opened.host, here, size))
    if destroying:
        _require_destroyable(targets, {full: everything[full] for full in later})
    elif tops := [dataset for dataset in going if "/" not in dataset]:
        raise Refused(
            f"{tops[0]} is the top of its pool, which no clone can replace, so its present state "
            f"cannot be kept. `zinstall recover browse {snapshot.name}` can fetch files, and "
            f"`zinstall recover rollback {snapshot.name} --destroy-later` gives that state up."
        )
    boot = journal.holder_of("/boot")
    is_comparable = all(target.startswith(f"{d}@") for d, target in targets.items())
    compared = map(opened.opening.here, targets.values())
    changes = (
        await changes_since(opened.host, compared, opened.opening.at) if is_comparable else None
    )
    return Losses(
        snapshot=snapshot,
        targets=targets,
        destroys=destroying,
        written=written,
        boot_stays=boot is not None and boot.filesystem != "zfs",
        later_snapshots=tuple(later),
        changes=tuple(map(str, (changes or ())[:_SHOWN_CHANGES])),
        change_count=None if changes is None else len(changes),
        untouched=tuple(
            found.source
            for found in journal.mounted
            if found.filesystem == "zfs" and found.source not in going
        ),
    )


async def _lacks_a_volume(opened: Opened, root_snapshot: str) -> bool:
    """Judged by the disks, since the present crypttab may be what is broken."""
    disks = await present_disks(opened.host)
    volumes = {
        LABEL_PREFIX + (partition.partition_uuid or "")[:8]
        for disk, member in members_of(disks, opened.opening.pools[0].guid)
        for partition in disk.children
        if partition.partition_label == f"{LABEL_PREFIX}rpool" and member in partition.children
    }
    # A backup has the original's crypttab until its takeover writes another.
    if not volumes or any(dataset.is_replica for dataset in await opened.datasets()):
        return False
    async with viewed(opened.host, opened.opening.here(root_snapshot)) as then:
        crypttab = Tree(opened.host.path(then)).read("/etc/crypttab")
    return not volumes <= {entry.name for entry in crypttab_entries(crypttab)}


def _require_destroyable(targets: dict[str, str], keepers: dict[str, str]) -> None:
    """Found half way, any of this would leave /boot rolled back and the root not."""
    if left := [t for dataset, t in targets.items() if not t.startswith(f"{dataset}@")]:
        raise Refused(f"{left[0]} is of a state that was left. Go there without --destroy-later.")
    if kept := [f"{full} {keeper}" for full, keeper in keepers.items() if keeper]:
        raise Refused(f"That would destroy all later snapshots, and {some_of(kept)}.")


def _keeper(opened: Opened, snapshot: str, clones: str, holds: str) -> str:
    """What keeps a snapshot from being destroyed."""
    if clones not in ("", "-"):
        return f"has the clone {opened.opening.at_home(clones.partition(',')[0])}"
    if holds != "0":
        return "has a hold"
    views = (view for view in opened.opening.views if view.snapshot == snapshot.partition("@")[2])
    return next((f"is mounted at {view.at} until the release" for view in views), "")
