"""Opening a backup for reading: a disk by a read-only import, and another machine by SSH."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from steps.backup.description import from_properties
from steps.backup.records import REPLICAS, read_replicas
from steps.common.passphrases import unlock_dataset
from zinstall.engine.node import PassphraseNeeded
from zinstall.model import zfs_commands
from zinstall.model.backup import Description, StoredDataset
from zinstall.model.command import Command
from zinstall.model.errors import Absent, Refused
from zinstall.model.job import BackupSource, far_tops
from zinstall.model.layout import BOOTED_PROPERTY, LABEL_PREFIX, PoolRole
from zinstall.model.paths import RUNTIME_FOLDER, is_within, nearest, relative
from zinstall.planner.backup.catalog import Catalog
from zinstall.planner.backup.properties import was_sent_raw
from zinstall.planner.backup.replication import tag_of
from zinstall.probe.datasets import probe_datasets
from zinstall.probe.far import probe_far
from zinstall.probe.machine import PACKAGES
from zinstall.system import apt, block, luks, ssh, zfs
from zinstall.system.host import Host
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

_ALIAS = f"{LABEL_PREFIX}source"
_ALTROOT, _VIEW = f"{RUNTIME_FOLDER}/backup", f"{RUNTIME_FOLDER}/backup-view"
_DPKG = "/var/lib/dpkg"


@dataclass(frozen=True)
class OpenBackup:
    host: Host
    catalog: Catalog
    keys: Sequence[bytes]

    def is_raw(self, copy: StoredDataset) -> bool:
        return was_sent_raw(copy, bool(self.catalog.source.far))

    def sending(self, copy: StoredDataset, snapshot: str, base: str = "") -> Command:
        """A boot pool's blocks go uncompressed, or they could come in a form that GRUB lacks."""
        is_for_grub = is_within(copy.name, self.catalog.pools["bpool"][""].name)
        flags = "w" if self.is_raw(copy) else "L" if is_for_grub else "Lc"
        return self.relayed(zfs_commands.send(f"{copy.name}@{snapshot}", flags, base))

    def relayed(self, wanted: Command) -> Command:
        return ssh.relayed(self.catalog.source.far, wanted)

    async def unlock(self, dataset: str) -> None:
        """Of one that is on this machine."""
        root = await zfs.dataset_property(self.host, dataset, "encryptionroot")
        if root != "-" and not await unlock_dataset(self.host, root, self.keys):
            raise locked(self.keys)

    @contextlib.asynccontextmanager
    async def viewed(self, dataset: str, snapshot: str) -> AsyncIterator[Tree]:
        """Of one that is on this machine."""
        await self.unlock(dataset)
        async with mounted(self.host, f"{dataset}@{snapshot}", _VIEW, "-t", "zfs", "-o", "ro"):
            yield Tree(self.host.path(_VIEW))

    @contextlib.asynccontextmanager
    async def _found(self, path: str) -> AsyncIterator[Path]:
        """In the last backup on a disk."""
        snapshot = self.catalog.backups[-1]
        places = self.catalog.places(snapshot)
        if (place := nearest(path, places)) not in places:
            raise Refused("The backup lacks the system's root dataset.")
        async with self.viewed(places[place].name, snapshot) as tree:
            yield tree.path(relative(path, place))

    async def describe(self) -> Description:
        if self.catalog.source.far:
            return from_properties(self.catalog.pools["rpool"][""].properties)
        async with self._found(REPLICAS) as path:
            replicas = read_replicas(path)
        tag = tag_of(self.catalog.backups[-1])
        if (own := next((replica for replica in replicas if replica.job.tag == tag), None)) is None:
            raise Refused(f"{REPLICAS} in the backup lacks this disk, so its layout is not known.")
        async with self._found(_DPKG) as path:
            packages = await apt.installed_packages(self.host, [f"--admindir={path}", *PACKAGES])
        names = {pool.name: own.original.pools[pool.role] for pool in own.layout.pools}
        layout = own.layout.with_pool_names(names).but(swap=own.original.swap)
        return Description(layout=layout, origin=own.job.origin, packages=packages)


def locked(keys: Sequence[bytes]) -> PassphraseNeeded:
    return PassphraseNeeded(
        "That passphrase does not unlock the backup."
        if keys
        else "The backup is encrypted, so its passphrase is needed."
    )


@contextlib.asynccontextmanager
async def open_backup(
    host: Host, source: BackupSource, keys: Sequence[bytes]
) -> AsyncIterator[OpenBackup]:
    """A connection stays open afterwards, since it may have taken a password."""
    async with contextlib.AsyncExitStack() as stack:
        there = ssh.reached(host, source.far)
        if far := source.far:
            await ssh.connect(host, far)
            if not (await probe_far(there, far)).tag:
                raise Refused(f"{far.address} holds no backup of zinstall's.")
            tops = far_tops(far)
        else:
            tops = await stack.enter_async_context(_imported(host, source, keys))
        pools = {role: await probe_datasets(there, top, _ALTROOT) for role, top in tops.items()}
        marks = pools["rpool"][""].properties
        if BOOTED_PROPERTY in marks:
            raise Refused("That disk has been made to boot, so it is a system and no backup.")
        boots = "" if far else await zfs.pool_property(host, tops["rpool"], "bootfs")
        yield OpenBackup(host, Catalog(source, pools, boots), keys)


@contextlib.asynccontextmanager
async def _imported(
    host: Host, source: BackupSource, keys: Sequence[bytes]
) -> AsyncIterator[dict[PoolRole, str]]:
    aliases = {role: f"{_ALIAS}-{role}" for role in source.partitions}

    async def close() -> None:
        for alias in (name for name in aliases.values() if name in zfs.pool_states(host)):
            await host.runner.run(zfs_commands.export(alias))
        await luks.close_volume(host, _ALIAS)

    await close()  # after a zinstall that was killed
    try:
        for role, guid in source.partitions.items():
            await _import(host, source, f"/dev/disk/by-partuuid/{guid}", aliases[role], keys)
        yield aliases
    finally:
        await close()


async def _import(
    host: Host, source: BackupSource, device: str, alias: str, keys: Sequence[bytes]
) -> None:
    if not host.path(device).exists():
        raise Absent(f"Attach {source.description}.")
    if block.is_held(host, device):
        raise Refused(
            f"Something has {source.description} open. `zinstall recover release` or "
            "`zinstall abort` closes what zinstall has opened."
        )
    if (await block.signature(host, device)).get("TYPE") == "crypto_LUKS":
        if not await luks.open_volume(host, device, _ALIAS, keys, read_only=True):
            raise locked(keys)
        device = f"/dev/mapper/{_ALIAS}"
    if not (guid := (await block.signature(host, device)).get("UUID")):
        raise Refused(f"A pool is missing from {source.description}.")
    await host.runner.run(opening_command(guid, device, alias))


def opening_command(guid: str, device: str, alias: str) -> Command:
    return zfs_commands.import_pool(guid, _ALTROOT, [device], ["-f", "-o", "readonly=on"], alias)
