from collections.abc import Iterable

from steps.common.passphrases import unlock_dataset
from steps.common.run import DiskNode
from steps.restore.run import Restoration
from zinstall.engine.node import PassphraseNeeded
from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT_KEY, StoredDataset
from zinstall.model.command import Command
from zinstall.model.finding import warning
from zinstall.model.job import RestoreJob
from zinstall.model.layout import PoolPlan
from zinstall.model.paths import TARGET_ROOT
from zinstall.model.plan import Plan
from zinstall.model.text import some_of
from zinstall.probe.datasets import probe_datasets
from zinstall.system import zfs

# Last, since ZFS mounts a dataset that may mount when it gets a mount point or a share.
_LAST = "canmount"


class Datasets(DiskNode[Restoration]):
    name = "datasets"
    title = "Set up the datasets"
    needs = ("receive",)

    def commands(self, job: RestoreJob, plan: Plan) -> Iterable[Command]:
        root = job.layout.root_pool.name
        if job.layout.encryption == "native":
            yield zfs_commands.inherit_key(f"{root}/DATASET")
        for pool in job.layout.pools:
            yield zfs_commands.set_properties(f"{pool.name}[/DATASET]", {"PROPERTY": "VALUE"})
        yield zfs_commands.set_boot_dataset(root, job.layout.environment.root)

    async def is_present(self, run: Restoration) -> bool:
        await run.target.unlock(run.passphrase)
        await _mount(run)
        return True

    async def perform(self, run: Restoration) -> None:
        await run.target.unlock(run.passphrase)
        apart = [trouble for pool in run.layout.pools for trouble in await _set_up(run, pool)]
        advice = "Mend that after the boot, with `zfs load-key`, `zfs change-key -i` or `zfs set`."
        found = warning("restored", f"{some_of(apart, 12)}.", advice)
        await run.remember([found] * bool(apart), replacing=(found.code,))
        layout = run.layout
        await run.execute(
            zfs_commands.set_boot_dataset(layout.root_pool.name, layout.environment.root)
        )
        await _mount(run)


async def _set_up(run: Restoration, pool: PoolPlan) -> list[str]:
    """The result is what could not be made as it was."""
    catalog, apart = run.backup.catalog, []
    present = await probe_datasets(run.host, pool.name, TARGET_ROOT)
    copies = [catalog.pools[pool.role][""], *catalog.system(pool.role, run.job.restoring.snapshot)]
    wanted = {copy.path: catalog.properties(copy) for copy in copies}
    for fixed in ("mountpoint", "keylocation"):
        wanted[""].pop(fixed, None)
    # Whatever is new would otherwise be mounted as its parent gets a mount point.
    for dataset in (present[c.path] for c in copies[1:] if not c.is_volume):
        await run.execute(zfs_commands.set_properties(dataset.name, {_LAST: "noauto"}))
    for copy in copies:
        dataset = present[copy.path]
        settings = {k: v for k, v in wanted[copy.path].items() if dataset.properties.get(k) != v}
        settings.pop(_LAST, None)
        apart += await _share_key(run, copy, dataset) + await _set(run, dataset.name, settings)
    for copy in copies:
        if wanted[copy.path].get(_LAST, "noauto") != "noauto":
            apart += await _set(run, present[copy.path].name, {_LAST: wanted[copy.path][_LAST]})
    return apart


async def _share_key(run: Restoration, copy: StoredDataset, dataset: StoredDataset) -> list[str]:
    """A raw stream makes each dataset its own encryption root, with a prompt at every boot."""
    if KEPT_KEY not in copy.properties or dataset.inherits_key:
        return []
    if await unlock_dataset(run.host, dataset.name, run.keys):
        if (await run.host.attempt(*zfs_commands.inherit_key(dataset.name).argv)).ok:
            return []
    elif dataset.name in run.layout.mounted_datasets.values():
        raise _locked(dataset.name)
    return [f"{dataset.name} keeps its own key"]


async def _set(run: Restoration, name: str, settings: dict[str, str]) -> list[str]:
    setting = zfs_commands.set_properties(name, settings)
    if not settings or (await run.host.attempt(*setting.argv)).ok:
        return []
    if len(settings) == 1:
        return [f"{name} lacks {key}={value}" for key, value in settings.items()]
    return [each for key in settings for each in await _set(run, name, {key: settings[key]})]


def _locked(name: str) -> PassphraseNeeded:
    return PassphraseNeeded(
        f"{name} has another passphrase than the rest. Resume with that one too, in "
        "--source-passphrase-file."
    )


async def _mount(run: Restoration) -> None:
    """A dataset with a key of its own is no part of the boot, and stays closed."""
    listing = await zfs.list_columns(
        run.host, "filesystem", "name,keystatus,mountpoint", *(p.name for p in run.layout.pools)
    )
    usable = {name for name, key, place in listing if key != "unavailable" and place[0] == "/"}
    await run.target.mount(only=usable)
