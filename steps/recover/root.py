import os

from steps.recover.keys import load_keys
from steps.recover.mount import fstab_in_reach
from steps.recover.run import Recovery, RepeatedNode
from steps.recover.unmount import Unmount
from zinstall.engine.node import Waiting
from zinstall.model.command import command
from zinstall.model.errors import BadInput
from zinstall.model.journal import Choice, Question
from zinstall.model.recovery import ROOT, pool_of
from zinstall.model.text import some_of
from zinstall.planner.environments.places import state_dataset
from zinstall.planner.recovery.placements import MOST_PLACELESS, root_candidates, shallowest_first
from zinstall.system import zfs
from zinstall.system.tree import Tree


class Root(RepeatedNode):
    name = "root"
    title = "Find the root dataset"

    async def perform(self, run: Recovery) -> None:
        opening, pool = run.opening, run.opening.pools[0]
        # That there is none holds only once it is mounted: a further key may bring one to light.
        if opening.root or run.journal.mounted:
            return
        datasets = [d for d in await run.opened.datasets() if pool_of(d.name) == pool.name]
        boots = opening.at_home(await zfs.pool_property(run.host, pool.alias, "bootfs"))
        roots, wanted = root_candidates(datasets, boots), opening.at_home(opening.options.root)
        if not roots and not wanted:
            roots = await _legacy_systems(run)
        if wanted and wanted not in (dataset.name for dataset in datasets):
            raise BadInput(
                f"{pool.name} has no dataset {wanted}. Its roots are: {some_of(roots) or 'none'}."
            )
        # zinstall keeps bootfs on the default one of its boot environments.
        has_environments = any(d.name == state_dataset(pool.name) for d in datasets)
        if not wanted and len(roots) > 1 and not (has_environments and boots in roots):
            choices = (
                Choice(key=n, text=n + " (the one that boots)" * (n == boots)) for n in roots
            )
            text = f"{pool.name} holds several systems. Which is to be the root?"
            raise Waiting(Question(key=ROOT, text=text, choices=tuple(choices)))
        await run.update(opening=opening.but(root=wanted or next(iter(roots), "")))


async def _legacy_systems(run: Recovery) -> list[str]:
    """No property marks such a root, so each is looked into."""
    host, at, pool = run.host, run.opening.at, run.opening.pools[0]
    await Unmount().perform(run)  # after a look that was cut short
    await load_keys(run)
    legacy = (
        dataset
        for dataset in await run.opened.datasets()
        if dataset.mountpoint == "legacy" and pool_of(dataset.name) == pool.name
    )
    found, tree = [], Tree(host.path(at))
    for dataset in shallowest_first(legacy)[:MOST_PLACELESS]:
        tree.root.mkdir(parents=True, exist_ok=True)
        source = run.opening.here(dataset.name)
        if (await host.attempt("mount", "-t", "zfs", "-o", "ro,nodev,nosuid", source, at)).ok:
            if _runs_from(tree, pool.name):
                found.append(dataset.name)
            await run.execute(command("umount", "--recursive", at))
    return found


def _runs_from(tree: Tree, pool: str) -> bool:
    """Not a container's image, or another system's backup. NixOS has its fstab out of reach."""
    is_in_fstab = any(pool_of(entry.source) == pool for entry in fstab_in_reach(tree))
    return is_in_fstab or os.path.lexists(tree.entry("/etc/NIXOS"))
