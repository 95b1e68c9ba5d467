"""Passphrases for the backup disks, kept only while a backup has to run without their owner.

They lie in a dataset of the encrypted pool that no backup takes along.
"""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from steps.backup.records import known_replicas, schedule_of
from zinstall.engine.state import State
from zinstall.model import zfs_commands
from zinstall.model.backup import Replica
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.system import zfs
from zinstall.system.files import write_atomically
from zinstall.system.host import Host
from zinstall.system.mounts import mounted

VAULT = "zinstall-passphrases"
_AT = f"{RUNTIME_FOLDER}/passphrases"
_SETTINGS = {
    "mountpoint": "legacy",
    "canmount": "noauto",
    "syncoid:sync": "false",
    "com.sun:auto-snapshot": "false",
}


def is_locked_disk(replica: Replica) -> bool:
    """Whether each backup to it takes a passphrase."""
    return replica.job.but(replica_of=replica.original.but(is_first_backup=False)).needs_passphrase


class Vault:
    def __init__(self, host: Host, root_pool: str) -> None:
        self._host, self._name = host, f"{root_pool}/{VAULT}"

    async def exists(self) -> bool:
        return await zfs.exists(self._host, self._name)

    @contextlib.asynccontextmanager
    async def _file(self) -> AsyncIterator[Path]:
        async with mounted(self._host, self._name, _AT, "-t", "zfs"):
            self._host.path(_AT).chmod(0o700)
            yield self._host.path(_AT) / "passphrases"

    async def read(self) -> list[bytes]:
        """Newest first, each as it is typed."""
        if not await self.exists():
            return []
        async with self._file() as path:
            return path.read_bytes().splitlines(keepends=True) if path.exists() else []

    async def write(self, keys: Sequence[bytes]) -> None:
        if not await self.exists():
            await self._host.runner.run(zfs_commands.create(self._name, _SETTINGS))
        async with self._file() as path:
            write_atomically(path, b"".join(dict.fromkeys(keys)))

    async def tidy(self, state: State, current: bytes | None = None) -> None:
        """Drops what no disk needs any longer. `current` is the system's passphrase, if known."""
        disks = [replica for replica in known_replicas(state) if replica.job.disks]
        if any(disk.has_earlier_passphrase for disk in disks) or not await self.exists():
            return
        if schedule_of(state) == "off" or not any(map(is_locked_disk, disks)):
            await self._host.runner.run(zfs_commands.destroy(self._name, "descendants"))
        elif current:
            await self.write([current])
