"""One file or folder out of a backup."""

import os
import tempfile
from pathlib import Path

from steps.common.copying_out import copy_out
from steps.restore.scratch import at_hand
from steps.restore.source import OpenBackup, locked
from zinstall.model.errors import BadInput
from zinstall.model.paths import is_within, nearest, relative
from zinstall.model.progress import Progress, Report


async def fetch(
    backup: OpenBackup, path: str, snapshot: str, target: Path, report: Report
) -> list[str]:
    """The result names the datasets within it, which are left out."""
    holding = backup.catalog.places(snapshot)
    if (place := nearest(path, holding)) not in holding:
        raise BadInput(f"No dataset that could hold {path} has the snapshot {snapshot}.")
    if backup.is_raw(holding[place]) and not backup.keys:
        raise locked(backup.keys)  # before a long transfer
    with tempfile.TemporaryDirectory(prefix=".zinstall-", dir=target.parent) as scratch:
        async with (
            at_hand(backup, holding[place], snapshot, Path(scratch), report) as dataset,
            backup.viewed(dataset, snapshot) as tree,
        ):
            if not os.path.lexists(source := tree.entry(f"/{relative(path, place)}")):
                raise BadInput(f"{snapshot} does not hold {path}.")
            report(Progress(activity="Copying"))
            await copy_out(backup.host, source, target)
    return sorted(inner for inner in holding if inner != place and is_within(inner, path))
