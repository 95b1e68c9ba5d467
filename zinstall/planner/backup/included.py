"""Where the data pools and other filesystems that a backup includes lie on its disk."""

import hashlib
import re

from zinstall.model import zfs_commands
from zinstall.model.backup import KEPT_CANMOUNT, StoredDataset, StoredPool
from zinstall.model.command import Command
from zinstall.model.job import BackupJob
from zinstall.model.machine import Machine

# Away from their own places, where a replica that boots would hide the originals with old copies.
INCLUDED = "/included"
ORIGINAL_PLACE = "org.zinstall.original:mountpoint"


def pools_holder(tag: str) -> str:
    """Named after the disk, since a replica that takes over is backed up with its own holders."""
    return f"pools-{tag}"


def files_holder(tag: str) -> str:
    return f"files-{tag}"


def holder_commands(job: BackupJob) -> dict[str, Command]:
    """Those that this backup needs, by path."""
    original, top, holders = job.replica_of, job.tops["rpool"], {}
    if original.data_pools:
        # Streams bring their own encryption, and must arrive without this pool's key.
        on_disk = {"mountpoint": f"{INCLUDED}/pools", "encryption": "off"}
        holders[pools_holder(job.tag)] = {} if job.far else on_disk
    if original.filesystems:
        holders[files_holder(job.tag)] = {"mountpoint": f"{INCLUDED}/files"}
    return {path: _create(f"{top}/{path}", settings) for path, settings in holders.items()}


def create_copy(name: str, place: str) -> Command:
    return _create(name, {KEPT_CANMOUNT: "on", ORIGINAL_PLACE: place})


def _create(name: str, settings: dict[str, str]) -> Command:
    return zfs_commands.create(name, {"canmount": "noauto"} | settings)


def as_included(tag: str, pool: StoredPool) -> StoredPool:
    """A data pool's datasets, by the paths that their copies have."""
    top = f"{pools_holder(tag)}/{pool[''].name}"

    def moved(dataset: StoredDataset) -> StoredDataset:
        return dataset.but(
            path=f"{top}/{dataset.path}".rstrip("/"),
            origin=f"{top}/{dataset.origin}".rstrip("/") if dataset.origin_snapshot else "",
            properties={
                ORIGINAL_PLACE if key == "mountpoint" and value.startswith("/") else key: value
                for key, value in dataset.properties.items()
            },
        )

    return {dataset.path: dataset for dataset in map(moved, pool.values())}


def filesystem_paths(machine: Machine, job: BackupJob) -> dict[str, str]:
    """Mount points by path. Another filesystem in the same place does not replace the last copy."""
    paths = {}
    for place in job.replica_of.filesystems:
        mount = machine.mount_at(place)
        uuid = next((d.uuid for _, d in machine.devices_of(mount)), None) if mount else None
        key = hashlib.sha256(f"{place}\0{uuid}".encode(errors="surrogateescape")).hexdigest()[:8]
        words = re.findall(r"[A-Za-z0-9]+", place[-60:])
        paths[f"{files_holder(job.tag)}/{'-'.join([*words, key])}"] = place
    return paths
