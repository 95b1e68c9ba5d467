"""A dataset from another machine, received into a pool in a file for as long as it is read.

That machine has neither the key nor, for an ordinary user, the right to mount.
"""

import contextlib
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from steps.common.metering import metered
from steps.restore.source import OpenBackup
from zinstall.model import zfs_commands
from zinstall.model.backup import StoredDataset
from zinstall.model.errors import Refused
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.progress import Report
from zinstall.model.sizes import MIB
from zinstall.model.text import size_text
from zinstall.system import ssh, zfs
from zinstall.system.runner import CommandFailed

_POOL = f"{LABEL_PREFIX}scratch"
_OPTIONS = {"ashift": 12, "failmode": "continue"}
_PROPERTIES = {"acltype": "posixacl", "xattr": "sa", "canmount": "off"}


@contextlib.asynccontextmanager
async def at_hand(
    backup: OpenBackup, copy: StoredDataset, snapshot: str, folder: Path, report: Report
) -> AsyncIterator[str]:
    """Gives its name on this machine. `folder` is private, and gets the file."""
    host, far, taken = backup.host, backup.catalog.source.far, copy.snapshot(snapshot)
    if far is None:
        yield copy.name
        return
    assert taken
    if shutil.disk_usage(folder).free < (needed := taken.referenced * 5 // 4 + 16 * MIB):
        raise Refused(
            f"The whole of {copy.path} has to be fetched first, which takes {size_text(needed)} "
            "for a while. Name a place with that much room."
        )
    if _POOL in zfs.pool_states(host):  # after a zinstall that was killed
        await host.runner.run(zfs_commands.export(_POOL))
    file, name = folder / "scratch-pool", f"{_POOL}/copy"
    try:
        with file.open("wb") as sparse:
            sparse.truncate(2 * needed + 512 * MIB)
        await host.runner.run(
            zfs_commands.create_pool(
                _POOL, [str(file)], f"{RUNTIME_FOLDER}/scratch", "none", _OPTIONS, _PROPERTIES
            )
        )
        async with metered(report, host, [_POOL], f"Fetching {copy.path}", taken.referenced):
            receiving = zfs_commands.receive(name, {}, resumable=False)
            await host.runner.pipe(backup.sending(copy, snapshot), receiving)
        yield name
    except CommandFailed:
        await ssh.require_connection(host, far)
        raise
    finally:
        if _POOL in zfs.pool_states(host):
            await host.runner.run(zfs_commands.export(_POOL))
        file.unlink(missing_ok=True)
