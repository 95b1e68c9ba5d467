"""Mounting the recovered system, without ever leaving the folder that it was given."""

from collections.abc import Sequence

from steps.recover.keys import load_keys, locked_roots, locked_text
from steps.recover.run import Recovery, RepeatedNode
from zinstall.model.command import command
from zinstall.model.errors import EXPLAINABLE, Failure
from zinstall.model.finding import note, warning
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.recovery import Placement, View
from zinstall.model.tables import FstabEntry, fstab_entries
from zinstall.planner.recovery.left_states import histories
from zinstall.planner.recovery.placements import (
    place_datasets,
    place_partitions,
    placement,
    set_aside,
)
from zinstall.probe.layers import present_disks
from zinstall.probe.rescue.mounting import IGNORE_JOURNAL
from zinstall.system.mounts import list_mounts
from zinstall.system.tree import Tree

# Stands in for the root of a pool without one, so that no folders are made on the host.
SCAFFOLD = Placement(
    source="zinstall-recovery", place="/", filesystem="tmpfs", options=("mode=755",)
)
# For datasets without a place. A system's root has no folder for them, and must not get one.
ASIDE = View(at=f"{RUNTIME_FOLDER}/recovered", is_own_folder=True)


class Mount(RepeatedNode):
    name = "mount"
    title = "Mount everything"

    async def perform(self, run: Recovery) -> None:
        live, *snapshots = run.opening.views
        mounted, skipped = await _mount_view(run, live)
        locked = await locked_roots(run)
        await run.update(
            mounted=tuple(each for each in mounted if not _is_outside(run, each)),
            locked=tuple(root.name for root in locked),
        )
        for view in snapshots:
            as_it_was, left_out = await _mount_view(run, view)
            mounted, skipped = mounted + as_it_was, skipped | left_out
        await run.remember(
            *(warning("skipped", locked_text(run, root), "") for root in locked),
            *(note("skipped", f"{name} is not mounted: {why}.") for name, why in skipped.items()),
            replacing="skipped",
        )
        notes = (
            note("aside", f"{each.source} has no place in it, and is on {ASIDE.at}{each.place}.")
            for each in mounted
            if _is_outside(run, each)
        )
        await run.remember(*notes, replacing="aside")


def _is_outside(run: Recovery, wanted: Placement) -> bool:
    return wanted.is_aside and bool(run.opening.root)


async def _mount_view(run: Recovery, view: View) -> tuple[list[Placement], dict[str, str]]:
    tree, root = Tree(run.host.path(view.at)), run.opening.root or ""
    tree.root.mkdir(parents=True, exist_ok=True)
    roots = [placement(d, "/") for d in await run.opened.datasets() if d.name == root]
    rows = await run.opened.listing("snapshot", "name") if view.snapshot else ()
    snapshots = histories(row[0] for row in rows)
    base = (_as_in(view, roots[0], snapshots) if roots else None) or SCAFFOLD
    if complaint := await _mount(run, view, base):
        raise Failure(f"{base.source} does not mount: {complaint}")
    await load_keys(run, tree=tree)
    fstab = fstab_in_reach(tree)
    wanted, skipped = place_datasets(await run.opened.datasets(), root, fstab)
    if root and not view.snapshot:
        disks = await present_disks(run.host)
        wanted += place_partitions(fstab, run.opened.own_disks(disks), disks)
        if not run.opening.options.write:
            # Mounted read-only, ext4 still frees the files that were deleted while open.
            sources = {each.source for each in wanted}
            devices = (device for disk in disks for device in disk.tree())
            await run.hold.freeze(d for d in devices if d.path in sources and not d.mountpoints)
    mounted = [base]
    for each in sorted(wanted, key=lambda each: (each.filesystem == "bind", each.place)):
        if (taken := _as_in(view, each, snapshots)) is None:
            skipped[f"{each.source}@{view.snapshot}"] = "there is no such snapshot"
            continue
        if taken.is_aside or (taken.filesystem == "zfs" and _folder_trouble(tree, taken.place)):
            taken = set_aside(taken)
        mount = _mount_outside if _is_outside(run, taken) else _mount
        if complaint := await mount(run, view, taken):
            skipped[taken.source] = complaint
        else:
            mounted.append(taken)
    return mounted, skipped


def fstab_in_reach(tree: Tree) -> Sequence[FstabEntry]:
    """One that is damaged must not keep anybody from the other files."""
    try:
        return fstab_entries(tree.read("/etc/fstab"))
    except EXPLAINABLE:
        return ()


def _folder_trouble(tree: Tree, place: str) -> str:
    try:
        tree.make_folder(place)
    except OSError as error:
        return f"there is no folder {place} ({error.strerror})"
    return ""


async def _mount_outside(run: Recovery, view: View, wanted: Placement) -> str:
    run.host.path(ASIDE.at).mkdir(exist_ok=True)
    aside = ASIDE.but(snapshot=view.snapshot)
    return await _mount(run, aside, SCAFFOLD) or await _mount(run, aside, wanted)


def _as_in(view: View, wanted: Placement, snapshots: dict[str, dict[str, str]]) -> Placement | None:
    """None if the view is of a snapshot that this dataset lacks."""
    if not view.snapshot or wanted.filesystem != "zfs":
        return wanted
    name = snapshots.get(wanted.source, {}).get(view.snapshot)
    if name is None and wanted.place in ("/", "/boot"):
        name = _in_other_environment(wanted.source, view.snapshot, snapshots)
    return wanted.but(source=name, options=()) if name else None


def _in_other_environment(
    dataset: str, state: str, snapshots: dict[str, dict[str, str]]
) -> str | None:
    parent = dataset.rpartition("/")[0]
    if parent.rpartition("/")[2] not in ("ROOT", "BOOT"):
        return None
    beside = (taken for name, taken in snapshots.items() if name.rpartition("/")[0] == parent)
    fulls = (full for taken in beside for full in taken.values())
    return next((full for full in fulls if full.endswith((f"@{state}", f"/{state}"))), None)


async def _mount(run: Recovery, view: View, wanted: Placement) -> str:
    """The result is why it could not be done."""
    host, tree = run.host, Tree(run.host.path(view.at))
    # Resolved inside the system: one of its symlinks would otherwise lead onto the host.
    place = f"/{tree.path(wanted.place).relative_to(host.root)}"
    source = run.opening.here(wanted.source) if wanted.filesystem == "zfs" else wanted.source
    if present := next((m for m in list_mounts(host) if m.target == place), None):
        is_same = wanted.filesystem != "zfs" or present.source == source
        return "" if is_same else f"{present.source} is on {wanted.place}"
    if trouble := _folder_trouble(tree, wanted.place):
        return trouble
    options = [*wanted.options, "nodev", "nosuid"]
    if wanted.filesystem != "tmpfs" and (view.snapshot or not run.opening.options.write):
        options += ["ro", *filter(None, [IGNORE_JOURNAL.get(wanted.filesystem)])]
    kind = ("-t", wanted.filesystem)
    if wanted.filesystem == "bind":
        kind, source = ("-o", "bind"), f"/{tree.path(source).relative_to(host.root)}"
    mounting = command("mount", *kind, "-o", ",".join(options), source, place)
    result = await host.runner.run(mounting, ok=None)
    return "" if result.ok else result.err.strip().partition("\n")[0].rstrip(".") or "mount failed"
