"""Going back to a snapshot by a clone, which trades places with its dataset. Nothing is lost."""

from collections.abc import Mapping

from steps.recover.run import Recovery
from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT_CANMOUNT
from zinstall.model.finding import note
from zinstall.model.recovery import pool_of
from zinstall.planner.recovery.left_states import (
    clone_name,
    clone_properties,
    has_begun_trading,
    left_name,
    left_snapshot,
    origin_of_left,
    unfinished_clone,
)
from zinstall.probe.datasets import probe_datasets
from zinstall.system import zfs


async def go_back(run: Recovery, snapshots: Mapping[str, str], stamp: str) -> None:
    """`snapshots` has the one for each dataset. No place is traded before all clones exist."""
    here, cloned = run.opening.here, []
    for pool in run.opening.pools:
        stored = await probe_datasets(run.host, pool.alias, run.opening.at)
        for dataset in sorted(name for name in snapshots if pool_of(name) == pool.name):
            properties = clone_properties(stored[dataset.partition("/")[2]])
            clone = here(clone_name(dataset, stamp))
            await run.execute(
                zfs_commands.snapshot(f"{here(dataset)}@{left_snapshot(stamp)}"),
                zfs_commands.clone(here(snapshots[dataset]), clone, properties),
            )
            cloned.append(dataset)
    for dataset in cloned:
        await _trade_places(run, dataset, stamp)


async def settle_cut_rollback(run: Recovery) -> None:
    """One that had begun to trade places is finished. Of any other, the unused clones go."""
    outcome = ""
    while found := unfinished_clone(names := [d.name for d in await run.opened.datasets()]):
        dataset, stamp = found
        origins = (row[1] for row in await run.opened.listing("filesystem", "name,origin"))
        if has_begun_trading(stamp, names, origins):
            await _trade_places(run, dataset, stamp)
            outcome = "finished"
        else:
            # If the system has run since, its scheduled snapshots cover the clone too.
            clone = run.opening.here(clone_name(dataset, stamp))
            await run.execute(zfs_commands.destroy(clone, "descendants"))
            outcome = "taken back"
    if outcome:
        message = f"A rollback that had been cut short is {outcome}."
        await run.remember(note("settled", message), replacing="half-way")


async def _trade_places(run: Recovery, name: str, stamp: str) -> None:
    """Safe to repeat from any point."""
    host, dataset = run.host, run.opening.here(name)
    clone, pool = clone_name(dataset, stamp), pool_of(dataset)
    # The clone takes over the snapshots up to its own, so that the left state can be destroyed.
    while True:
        origin = (await zfs.dataset_property(host, clone, "origin")).partition("@")[0]
        if dataset not in (origin, origin_of_left(origin)):
            break
        await run.execute(zfs_commands.promote(clone))
    filesystems = await zfs.list_names(host, "filesystem", pool)
    if dataset in filesystems:
        for child in await zfs.list_names(host, "filesystem,volume", dataset):
            if child.rpartition("/")[0] == dataset:
                moved, is_volume = clone + child[len(dataset) :], child not in filesystems
                await run.execute(zfs_commands.rename(child, moved, remount=is_volume))
        if await zfs.pool_property(host, pool, "bootfs") == dataset:
            await run.execute(zfs_commands.set_boot_dataset(pool, clone))
        await _hand_over_mounting(run, dataset, clone)
        await run.execute(zfs_commands.rename(dataset, left_name(dataset, stamp), remount=False))
    await run.execute(zfs_commands.rename(clone, dataset, remount=False))


async def _hand_over_mounting(run: Recovery, dataset: str, clone: str) -> None:
    if (canmount := await zfs.dataset_property(run.host, dataset, "canmount")) != "off":
        is_replica = await zfs.dataset_property(run.host, dataset, KEPT_CANMOUNT) != "-"
        turned_off = dict.fromkeys(["canmount", *[KEPT_CANMOUNT] * is_replica], "off")
        await run.execute(
            zfs_commands.set_properties(clone, {"canmount": canmount}),
            zfs_commands.set_properties(dataset, turned_off),
        )
